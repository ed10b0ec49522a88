"""One line of JSON for each run. Its keys are a promise: add to them, but change none."""

import json
from dataclasses import asdict

from loopbreak.scan.findings import Finding, Loop, ScannedRun


def json_line(run: ScannedRun, why: bool = False) -> str:
    findings = run.findings
    return json.dumps(
        {
            "id": run.origin.id,
            "calls": run.calls,
            "verdicts": [_verdict(finding) for finding in findings if finding.event is None],
            "turn_verdicts": [_turn_verdict(finding) for finding in findings if finding.event is not None],
            "loops": [_loop(loop) for loop in run.loops],
            "refused_calls": run.refused_live,
            "stopped_turns": run.stopped_live,
            "incomplete_calls": run.incomplete,
            "cannot_show": run.blind_spot and f"the recording {run.blind_spot}",
            "format": run.origin.format,
            "file": run.origin.file,
            **({"why": [asdict(miss) for miss in run.misses]} if why else {}),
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


def _turn_verdict(finding: Finding) -> dict[str, object]:
    return {
        "event": finding.event,
        "action": finding.action,
        "rule": finding.rule,
        "count": finding.count,
        "reason": finding.reason,
        "line": finding.line,
    }


def _loop(loop: Loop) -> dict[str, object]:
    waste = loop.waste
    return {
        "call": loop.findings[0].call,
        "action": loop.action,
        "rule": loop.headline.rule,
        "label": loop.headline.label,
        "wasted_calls": waste.calls,
        "wasted_replies": waste.replies,
        "wasted_seconds": None if waste.seconds is None else round(waste.seconds, 3),
        "wasted_tokens": None if waste.tokens is None else round(waste.tokens),
        "wasted_cost": round(waste.cost, 6) if waste.cost is not None and waste.is_fully_priced else None,
    }
