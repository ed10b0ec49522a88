"""Logging, OpenTelemetry through the real SDK, and the examples of docs/production.md."""

import logging
import re
import sys

import pytest
from opentelemetry import metrics
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from support.examples import programs
from support.sandbox import ROOT
from support.stores import CAUGHT, UNGUARDED, attempt, faults, loop

from loopbreak import Call, Config, Guard, Result
from loopbreak.runtime import telemetry
from loopbreak.stores import SQLiteStore

SECRET = "plantedsecret"


@pytest.fixture
def reader(monkeypatch):
    """The global provider can be set only once in a process; the documented example shows that route."""
    reader = InMemoryMetricReader()
    monkeypatch.setattr(metrics, "get_meter", MeterProvider([reader], shutdown_on_exit=False).get_meter)
    telemetry._emitter_to_api.cache_clear()
    yield reader
    telemetry._emitter_to_api.cache_clear()


@pytest.fixture
def span():
    with TracerProvider(shutdown_on_exit=False).get_tracer("app").start_as_current_span("turn") as span:
        yield span


def counts(reader, name):
    (scope,) = reader.get_metrics_data().resource_metrics[0].scope_metrics
    (counter,) = [metric for metric in scope.metrics if metric.name == name]
    return {tuple(sorted(point.attributes.items())): point.value for point in counter.data.data_points}


def test_a_refusal_is_a_warning_with_its_facts(caplog):
    guard = Guard()
    assert [attempt(guard) for _ in range(3)] == CAUGHT
    (record,) = caplog.records
    assert (record.name, record.levelname) == ("loopbreak", "WARNING")
    assert record.getMessage() == "refuse (repeated-failure): Bash failed 2× in a row"
    assert {name: value for name, value in vars(record).items() if name.startswith("loopbreak_")} == {
        "loopbreak_action": "refuse",
        "loopbreak_rule": "repeated-failure",
        "loopbreak_enforced": True,
        "loopbreak_grade": "proven",
        "loopbreak_tool": "Bash",
        "loopbreak_label": "Bash",
        "loopbreak_count": 2,
        "loopbreak_agent": None,
    }


@pytest.mark.parametrize(("mode", "start"), [("remind", "remind ("), ("observe", "would refuse (")])
def test_what_blocks_nothing_is_only_information(caplog, mode, start):
    caplog.set_level(logging.INFO, "loopbreak")
    guard = Guard(Config(mode=mode))
    assert [attempt(guard) for _ in range(3)] == UNGUARDED
    assert {record.levelname for record in caplog.records} == {"INFO"}
    assert caplog.messages[0].startswith(start)


def test_verdicts_are_events_on_the_current_span_and_are_counted(reader, span):
    guard = Guard()
    for _ in range(5):
        attempt(guard, agent="tester")
    assert [event.attributes["loopbreak.action"] for event in span.events] == ["refuse"] * 2 + ["stop"]
    common = {"loopbreak.enforced": True, "loopbreak.grade": "proven", "loopbreak.rule": "repeated-failure"}
    common["loopbreak.tool"] = "Bash"
    details = {"loopbreak.label": "Bash", "loopbreak.count": 2, "loopbreak.agent": "tester"}
    assert span.events[0].name == "loopbreak.verdict"
    assert dict(span.events[0].attributes) == {"loopbreak.action": "refuse", **common, **details}
    assert counts(reader, "loopbreak.verdicts") == {
        (("loopbreak.action", "refuse"), *common.items()): 2,
        (("loopbreak.action", "stop"), *common.items()): 1,
    }
    assert counts(reader, "loopbreak.calls") == {(("loopbreak.tool", "Bash"),): 5}


def test_healthy_work_is_only_counted(reader, span, caplog):
    caplog.set_level(logging.DEBUG, "loopbreak")
    attempt(Guard())
    assert (span.events, caplog.records) == ((), [])
    assert counts(reader, "loopbreak.calls") == {(("loopbreak.tool", "Bash"),): 1}


def test_an_outage_is_logged_once_and_counted_at_every_step(reader, span, caplog, tmp_path):
    assert loop(SQLiteStore(tmp_path)) == UNGUARDED
    assert len(faults(caplog)) == 1
    assert counts(reader, "loopbreak.faults") == {(("error.type", "StoreUnavailable"),): 6}
    assert [event.name for event in span.events] == ["loopbreak.fault"] * 6


def test_broken_telemetry_does_not_cost_the_verdict(reader, monkeypatch):
    monkeypatch.setattr(metrics, "get_meter", lambda *name: 1 / 0)
    guard = Guard()
    assert [attempt(guard) for _ in range(3)] == CAUGHT


def test_it_works_without_opentelemetry(reader, monkeypatch, caplog):
    for name in [name for name in sys.modules if name.startswith("opentelemetry.")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "opentelemetry", None)
    guard = Guard()
    assert [attempt(guard) for _ in range(3)] == CAUGHT
    assert (len(caplog.records), faults(caplog), reader.get_metrics_data()) == (1, [], None)


@pytest.mark.parametrize(("imports", "printed"), [("", "False"), ("import opentelemetry.trace", "True")])
def test_the_api_is_used_only_once_the_application_has_imported_it(sandbox, imports, printed):
    program = f"""
import sys
from loopbreak import Call, Guard, Result

def loop():
    guard, call = Guard(), Call("deploy", {{}})
    while guard.before(call).action == "allow":
        guard.after(call, Result("not found", failed=True))
    print("opentelemetry.metrics" in sys.modules)

loop()
{imports}
loop()
"""
    assert sandbox.run(sys.executable, "-c", program).stdout.split() == ["False", printed]


@pytest.mark.parametrize("mode", ["enforce", "remind", "observe"])
@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("Bash", {"command": f"TOKEN={SECRET} git {SECRET} --password {SECRET}"}),
        ("WebFetch", {"url": f"https://ann:{SECRET}@example.com/{SECRET}?key={SECRET}"}),
        ("Write", {"file_path": f"/home/{SECRET}/notes.txt", "content": SECRET}),
        ("read_file", {"path": f"/scans/Jane {SECRET} biopsy.pdf"}),
        ("WebFetch", {"url": f"https://{SECRET}.example.com/"}),
        ("Bash", {"command": f"./{SECRET}.sh"}),
        ("Grep", {"pattern": SECRET}),
        ("login", f'{{"{SECRET}": '),
    ],
)
def test_no_secret_reaches_logs_spans_or_counters(reader, span, caplog, mode, tool, args):
    def fail(verdict):
        raise RuntimeError(SECRET)

    caplog.set_level(logging.DEBUG, "loopbreak")
    guard = Guard(Config(mode=mode, details=True), conversation=SECRET, on_verdict=fail)
    for number in range(9):
        call = Call(tool, args, id=f"{SECRET}{number}", cwd=f"/{SECRET}")
        if guard.before(call).action == "allow":
            guard.after(call, Result(ValueError(f"{SECRET} was rejected"), failed=True))
    told = [repr([vars(record) for record in caplog.records]), span.to_json(), reader.get_metrics_data().to_json()]
    for text in told:
        assert "repeated-failure" in text and "RuntimeError" in text
        assert SECRET not in text


def test_a_tool_that_the_model_made_up_is_not_named(reader, caplog):
    guard = Guard()
    for _ in range(4):
        call = Call(SECRET, {}, offered=["get_order"])
        if guard.before(call).action == "allow":
            guard.after(call, Result("no such tool", failed=True))
    assert "(unknown tool) failed" in caplog.text
    assert SECRET not in caplog.text + reader.get_metrics_data().to_json()


def observe(outputs, tool="get_order", failed=True, config=None, **options):
    """Each call has a guard of its own, as on many workers."""
    for output in outputs:
        guard, call = Guard(config or Config(mode="observe"), conversation="chat", **options), Call(tool, {"number": 7})
        assert guard.before(call).action == "allow"
        guard.after(call, Result(output, failed and output != "shipped"))


def test_observe_mode_records_whether_a_refusal_would_have_been_right(reader, tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    observe(["order not found"] * 3 + ["shipped"], store=store)
    (incident,) = store.incidents()
    assert (incident["right_refusals"], incident["wrong_refusals"]) == (1, 1)
    assert (incident["action"], incident["resolution"]) == ("refuse", "the agent moved on")
    assert store.counts() == {"get_order": {"calls": 4, "refuse": 2, "right": 1, "wrong repeated-failure 3": 1}}
    reviews = counts(reader, "loopbreak.reviews")
    assert {dict(attributes)["loopbreak.right"]: count for attributes, count in reviews.items()} == {True: 1, False: 1}


def test_no_result_makes_the_users_own_limit_wrong(tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    config = Config(mode="observe", tools=[{"match": "refund", "max_identical": 1}])
    observe(["refund 1", "refund 2"], "refund", failed=False, config=config, store=store)
    counted = store.counts()["refund"]
    assert counted["refuse"] == 1 and counted.keys() <= {"calls", "remind", "refuse"}


def test_a_stop_that_is_only_observed_counts_once(reader, caplog, tmp_path):
    caplog.set_level(logging.INFO, "loopbreak")
    store, stops = SQLiteStore(tmp_path / "state.db"), []
    observe(["order not found"] * 30, store=store, on_stop=lambda *arguments: stops.append(arguments))
    counted = [count for facts, count in counts(reader, "loopbreak.verdicts").items() if "stop" in dict(facts).values()]
    assert (store.counts()["get_order"]["stop"], counted, caplog.text.count("would stop"), stops) == (1, [1], 1, [])


@pytest.mark.parametrize("kind", ["sync", "async"])
def test_on_stop_is_called_once_until_the_person_speaks(tmp_path, kind):
    store, stops = SQLiteStore(tmp_path / "state.db"), []

    def note(verdict, conversation, context):
        stops.append((verdict.action, verdict.reason, conversation, context))

    async def note_later(*arguments):
        note(*arguments)

    def guard():
        return Guard(conversation="chat", store=store, on_stop=note if kind == "sync" else note_later)

    for turns in (1, 2):
        assert [attempt(guard()) for _ in range(14)].count("stop") > 1
        assert stops == [("stop", "npm test failed 2× in a row", "chat", None)] * turns
        guard().reset()


@pytest.mark.parametrize(("answer", "stops"), [("stop", 1), ("allow", 0)])
def test_on_stop_follows_what_the_person_chose(answer, stops):
    heard = []
    guard = Guard(
        on_verdict=lambda verdict: answer if (verdict.action == "stop") == (answer == "allow") else None,
        on_stop=lambda verdict, *more: heard.append(verdict.action),
    )
    for _ in range(8):
        attempt(guard)
    assert heard == ["stop"] * stops


EXAMPLES = [example for example in programs("production.md") if "RedisStore" not in example[0]]


@pytest.mark.parametrize(("program", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_documented_examples(sandbox, program, output):
    done = sandbox.run(sys.executable, "-c", program, input="skip\nfix\nabort\n")
    assert done.stdout == output, done.stderr


def test_the_documented_fields_are_those_of_an_incident(tmp_path):
    store = SQLiteStore(tmp_path / "state.db")
    loop(store, config=Config(details=True, mode="observe"))
    section = (ROOT / "docs/production.md").read_text("utf-8").partition("## The incident record")[2]
    first_cells = " ".join(re.findall(r"^\| (`[^|]+) \|", section, re.M))
    assert set(re.findall(r"\w+", first_cells)) == set(store.incidents()[0])
