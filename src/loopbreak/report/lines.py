"""One line of JSON for each run. Its keys are a promise: add to them, but change none."""

import json

from loopbreak.scan.findings import Finding, Loop, ScannedRun


def json_line(run: ScannedRun) -> str:
    return json.dumps(
        {
            "id": run.id,
            "calls": run.calls,
            "verdicts": [_verdict(finding) for finding in run.findings],
            "loops": [_loop(loop) for loop in run.loops],
            "incomplete_calls": run.incomplete,
            "format": run.format,
            "file": run.file,
        }
    )


def _verdict(finding: Finding) -> dict[str, object]:
    details = {} if finding.arguments is None else {"arguments": finding.arguments, "result": finding.result}
    return {
        "call": finding.call,
        "action": finding.action,
        "rule": finding.rule,
        "label": finding.label,
        "count": finding.count,
        "reason": finding.reason,
        "evidence": finding.evidence,
        "borne_out": finding.borne_out,
        "line": finding.line,
        **details,
    }


def _loop(loop: Loop) -> dict[str, object]:
    return {
        "call": loop.findings[0].call,
        "action": loop.action,
        "rule": loop.headline.rule,
        "label": loop.headline.label,
        "wasted_calls": loop.calls,
        "wasted_seconds": None if loop.seconds is None else round(loop.seconds, 3),
        "wasted_tokens": None if loop.tokens is None else round(loop.tokens),
    }
