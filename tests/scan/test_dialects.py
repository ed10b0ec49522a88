"""What each host does in its own way."""

import io
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from support import transcripts as write
from support.transcripts import FAILING, LOOP, LOOP_VERDICTS, PROMPT, TOKENS, Step, claude_record, codex_record, shell

THIRD_TRY = [PROMPT, FAILING, FAILING, FAILING]
REFUSED = [(2, "refuse", "repeated-failure")]
NOT_FROM_A_PERSON = [
    claude_record("user", "Expanded skill text", isMeta=True),
    claude_record("user", "<task-notification>done</task-notification>"),
    claude_record("user", [{"type": "text", "text": "<local-command-stdout>ok</local-command-stdout>"}]),
    claude_record("user", "<command-name>/compact</command-name>"),
    claude_record("user", "<system-reminder>Mind the todo list.</system-reminder>"),
    claude_record("user", "Check the build.", promptSource="system", turnOrigin="scheduled"),
    claude_record("user", "A worker is done.", origin={"kind": "task-notification"}),
    claude_record("user", "Look into this.", isSidechain=True, uuid="root"),
    {"type": "attachment", "attachment": {"type": "queued_command", "commandMode": "task-notification", "prompt": "x"}},
]


def before_last_call(records, extra, length):
    return [*records[:-length], extra, *records[-length:]]


@pytest.mark.parametrize("record", NOT_FROM_A_PERSON)
def test_claude_code_messages_that_no_person_wrote_clear_nothing(scan, record):
    assert scan.verdicts(before_last_call(write.claude_code(THIRD_TRY), record, 3)) == REFUSED


def test_claude_code_text_typed_during_a_turn_is_a_prompt(scan):
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "I fixed it."}}
    assert scan.verdicts(before_last_call(write.claude_code(THIRD_TRY), queued, 3)) == []


def test_claude_code_sidechains_each_have_their_own_history(scan):
    def sidechain(name, story):
        return [{**record, "sessionId": "main"} for record in write.claude_code(story, name, isSidechain=True)]

    main = write.claude_code([PROMPT, Step("Task", {"prompt": "Help."}, "Done.")], "main")
    twice = [record for pair in zip(*(sidechain(name, THIRD_TRY[:3]) for name in "ab"), strict=True) for record in pair]
    run = scan.run([*main[:-1], *twice, main[-1]])
    assert (run["id"], run["calls"], run["verdicts"], scan.err) == ("main", 5, [], "")
    assert scan.verdicts([*main[:-1], *sidechain("a", THIRD_TRY), main[-1]]) == [(3, "refuse", "repeated-failure")]


def test_a_claude_code_subagent_file_is_a_run(scan):
    run = scan.run(write.claude_code(LOOP, isSidechain=True, agentId="a1"))
    assert (run["id"], len(run["verdicts"])) == ("session-1/agent-a1", 2)


def test_claude_code_records_that_are_written_twice_count_once(scan):
    records = write.claude_code(THIRD_TRY[:3])
    assert scan.run(records + records[1:])["calls"] == 2
    assert scan.err == ""


def test_claude_code_calls_of_an_answer_that_broke_off_never_ran(scan):
    records = write.claude_stream(LOOP)
    broken = json.loads(json.dumps(records[2]))
    broken["message"].update(id="first-try", usage={"output_tokens": 0})
    assert scan.verdicts([records[0], {**broken, "uuid": "other"}, *records[1:]]) == LOOP_VERDICTS
    assert "run.jsonl:2: a call in an answer that broke off" in scan.err


def test_claude_code_reminders_in_a_result_are_no_part_of_it(scan):
    noted = Step("Bash", FAILING.args, f"{FAILING.output}\n\n<system-reminder>\nTodo.\n</system-reminder>\n", True)
    assert scan.verdicts(write.claude_code([PROMPT, FAILING, noted, FAILING])) == REFUSED


def test_claude_code_calls_that_the_person_interrupts_count_neither_way(scan):
    stopped = Step("Bash", FAILING.args, "[Request interrupted by user for tool use]", True)
    assert scan.verdicts(write.claude_code([PROMPT, *[stopped] * 5])) == []


def test_the_same_command_in_another_folder_is_another_call(scan):
    records = write.claude_code(THIRD_TRY)
    records[-2]["cwd"] = "/app/web"
    assert scan.verdicts(records) == []


def test_results_may_come_in_any_order_and_share_their_message_s_tokens(scan):
    steps = [shell(f"cat {name}", name) for name in "ab"] + [FAILING]
    uses, results = zip(*(write.anthropic(steps)[at : at + 2] for at in (0, 2, 4)), strict=True)
    message = {"role": "assistant", "content": [use["content"][0] for use in uses], "usage": {"input_tokens": 900}}
    answers = {"role": "user", "content": [result["content"][0] for result in reversed(results)]}
    run = scan.run([*write.anthropic(THIRD_TRY[:3]), message, answers])
    assert [(found["call"], found["borne_out"]) for found in run["verdicts"]] == [(4, True)]
    assert run["loops"][0]["wasted_tokens"] == 300


def test_an_id_that_every_message_uses_again_names_another_call(scan):
    text = write.lines(write.openai_chat(LOOP))
    for at in range(len(LOOP)):
        text = text.replace(f"call_{at}", "call_0")
    assert scan.verdicts(text) == LOOP_VERDICTS


def test_the_function_calls_of_early_chat_completions(scan):
    call = {"role": "assistant", "content": None, "function_call": {"name": "get_order", "arguments": '{"id": 7}'}}
    answer = {"role": "function", "name": "get_order", "content": "Error: order not found"}
    assert scan.verdicts([call, answer] * 3) == REFUSED


def test_images_are_compared_like_any_result(scan):
    def shots(*images):
        blocks = ([{"type": "image", "source": {"type": "base64", "data": data * 9000}}] for data in images)
        return write.claude_code([PROMPT, *(Step("Read", {"file_path": "shot.png"}, block) for block in blocks)])

    assert scan.verdicts(shots("A", "A", "A")) == [(2, "remind", "repeated-result")]
    assert scan.verdicts(shots("A", "B", "C")) == []


@pytest.mark.parametrize("words", ["<environment_context>…", "# AGENTS.md instructions for /app", "<turn_aborted>"])
def test_codex_messages_that_no_person_wrote_clear_nothing(scan, words):
    message = codex_record("response_item", {"type": "message", "role": "user", "content": [{"text": words}]})
    assert scan.verdicts(before_last_call(write.codex(THIRD_TRY), message, 5)) == REFUSED


def test_codex_code_mode_counts_the_calls_that_a_script_makes(scan):
    records = write.codex([PROMPT])
    for at in range(3):
        script = {"type": "custom_tool_call", "name": "exec", "call_id": f"c{at}", "input": f"/* {at} */ run()"}
        item = {"type": "CommandExecution", "id": f"exec-{at}", "command": ["/bin/bash", "-lc", "make"], "exit_code": 2}
        ending = {"type": "custom_tool_call_output", "call_id": f"c{at}", "output": f"Script completed\n{at}"}
        inner = codex_record("event_msg", {"type": "item_completed", "item": item})
        records += [codex_record("response_item", script), inner, codex_record("response_item", ending)]
    assert (scan.verdicts(records), scan.run(records)["calls"], scan.err) == (REFUSED, 3, "")


def test_codex_patches_whose_text_is_not_recorded_are_never_the_same_call(scan):
    patch = {"type": "file_change", "changes": [{"path": "a.py", "kind": "update"}], "status": "completed"}
    [opening, _, *build] = write.codex_exec([PROMPT, shell("make", "Built.")])
    records = [opening, *[{"type": "item.completed", "item": {"id": "patch", **patch}}, *build] * 15]
    run = scan.run(records)
    assert (run["calls"], run["incomplete_calls"], run["verdicts"]) == (30, 15, [])
    assert "run.jsonl:2: the recording lacks this call's arguments" in scan.err


def test_the_events_of_early_codex_exec(scan):
    begin = {"type": "exec_command_begin", "call_id": "c", "command": ["bash", "-lc", "make"], "cwd": "/app"}
    end = {"type": "exec_command_end", "call_id": "c", "stdout": "", "stderr": "No rule", "exit_code": 2}
    assert (
        scan.verdicts([{"id": "0", "msg": event} for event in [{"type": "task_started"}, *[begin, end] * 3]]) == REFUSED
    )


def test_gemini_s_own_messages_and_its_rewritten_history_clear_nothing(scan):
    records = write.gemini_lines(THIRD_TRY)
    history = {"$set": {"messages": write.gemini_json(THIRD_TRY[:3])["messages"]}}
    nudge = {"id": "n", "type": "user", "content": [{"text": "System: Potential loop detected."}]}
    for extra in (history, nudge, {"$rewindTo": "message-call_2"}):
        assert (scan.verdicts(before_last_call(records, extra, 4)), scan.err) == (REFUSED, "")


def test_gemini_results_of_other_calls_are_no_part_of_a_result(scan):
    chat = write.gemini_json(THIRD_TRY)
    chat["messages"][1]["toolCalls"][0]["result"].append({"functionResponse": {"id": "x", "response": {"output": "y"}}})
    assert scan.verdicts(chat) == REFUSED


def test_openclaw_tells_a_failed_command_in_its_details_alone(scan):
    records = write.openclaw([PROMPT, *[Step("exec", {"command": "make"}, "Nothing works.")] * 3])
    for record in records[3::2]:
        record["message"]["details"] = {"status": "completed", "exitCode": 2}
    heartbeat = write.openclaw_record({"role": "user", "content": "[OpenClaw heartbeat poll]"})
    assert scan.verdicts(before_last_call(records, heartbeat, 2)) == REFUSED


def test_openclaw_s_wrapped_calls_count_once_under_their_own_name(scan):
    wrapped = Step("tool_call", {"id": "web_fetch", "args": {"url": "https://example.com/a"}}, "Not found", True)
    records = write.openclaw([PROMPT, wrapped, wrapped, wrapped])
    details = {"parentToolCallId": "call_3", "toolName": "web_fetch", "input": wrapped.args["args"]}
    details.update(result={"content": [{"text": "Not found"}]}, isError=True)
    inner = write.openclaw_record({"role": "custom", "customType": "openclaw.nested-tool.v1", "details": details})
    run = scan.run(before_last_call(records, inner, 1))
    assert (run["calls"], [found["label"] for found in run["verdicts"]]) == (3, ["web_fetch example.com"])


def test_openclaw_code_mode_counts_the_calls_that_a_script_makes(scan):
    records = write.openclaw([PROMPT, *(Step("exec", {"code": f"run({at})"}, f"{at}") for at in range(3))])
    for at in (3, 2, 1):
        details = {"parentToolCallId": f"call_{at}", "toolName": "exec", "input": {"command": "make"}}
        details["result"] = {"content": [{"text": "No rule"}], "details": {"exitCode": 2}}
        inner = {"role": "custom", "customType": "openclaw.nested-tool.v1", "details": details}
        records.insert(2 * at + 1, write.openclaw_record(inner))
    assert (scan.verdicts(records), scan.err) == (REFUSED, "")


def test_what_an_openclaw_export_cut_off_is_not_taken_for_equal(scan):
    cut_results = [Step("exec", {"command": "make"}, "[Truncated]")] * 5
    cut_arguments = [Step("exec", "[Truncated]", "No rule", True)] * 5
    run = scan.run(write.openclaw_export([PROMPT, *cut_results, *cut_arguments]))
    assert (run["incomplete_calls"], run["verdicts"]) == (10, [])


def test_of_an_openclaw_export_s_folder_only_the_events_are_read(scan):
    frame = {"traceSchema": "openclaw-trajectory", "sessionId": "s", "type": "message"}
    messages = [{"message": record["message"]} for record in write.openclaw(LOOP)[1:]]
    events = [{**frame, "source": source, "data": data} for data in messages for source in ("runtime", "transcript")]
    scan.write(events, "export/events.jsonl")
    scan.write(write.openclaw_export(LOOP[:2]), "export/session-branch.json")
    scan.write({"files": 8}, "export/manifest.json")
    assert [(run["id"], run["calls"], len(run["verdicts"])) for run in scan.runs("export")] == [("s", 6, 2)]


def test_atif_subagents_are_runs_and_copied_steps_are_not_calls(scan):
    trajectory = {**write.atif(THIRD_TRY), "subagent_trajectories": [{**write.atif(LOOP), "trajectory_id": "helper"}]}
    trajectory["steps"][1]["is_copied_context"] = True
    runs = scan.runs(scan.write(trajectory))
    assert [(run["id"], run["calls"], len(run["verdicts"])) for run in runs] == [("session-1", 2, 0), ("helper", 6, 2)]


def test_atif_extras_give_the_result_that_the_model_read(scan):
    trajectory = write.atif([PROMPT, *(Step("Bash", {"command": "make"}, f"No rule [metadata] {n}") for n in "abc")])
    for step in trajectory["steps"][1:]:
        step["extra"] = {"tool_result_metadata": {"raw_tool_result": {"content": "No rule", "is_error": True}}}
    assert scan.verdicts(trajectory) == REFUSED


def test_atif_one_screen_for_several_commands_is_the_result_of_the_last(scan):
    trajectory = write.atif([PROMPT, FAILING])
    step = trajectory["steps"][1]
    step["tool_calls"] *= 3
    del step["observation"]["results"][0]["source_call_id"]
    run = scan.run(trajectory)
    assert (run["calls"], run["incomplete_calls"]) == (3, 2)


def test_default_spans_lack_arguments_so_no_two_calls_are_the_same(scan):
    run = scan.run(write.otlp([FAILING] * 20, content=False))
    assert (run["calls"], run["incomplete_calls"], run["verdicts"]) == (20, 20, [])
    assert "the recording lacks this call's arguments" in scan.err
    assert "lacks the arguments or result of 20" in scan("run.jsonl")


def test_each_trace_of_a_collector_s_file_is_a_run(scan):
    batches = [write.otlp(LOOP, trace_id=name * 32) for name in "aba"]
    runs = scan.runs(scan.write(batches))
    assert [(run["id"], run["calls"], run["loops"][0]["wasted_tokens"]) for run in runs] == [
        (name * 32, 6, 2 * TOKENS) for name in "ab"
    ]


@pytest.mark.parametrize(("agents", "tries", "verdicts"), [(1, 3, REFUSED), (3, 2, [])])
def test_spans_from_the_sdk_s_console_exporter(scan, agents, tries, verdicts):
    console, provider = io.StringIO(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=console)))
    span = provider.get_tracer("test").start_as_current_span
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "get_order",
        "gen_ai.tool.call.arguments": "{}",
    }
    with span("workflow"):
        for _ in range(agents):
            with span("invoke_agent worker", attributes={"gen_ai.operation.name": "invoke_agent"}):
                for _ in range(tries):
                    console.write("INFO calling a tool\n")
                    with pytest.raises(LookupError), span("execute_tool get_order", attributes=tool):
                        raise LookupError("order not found")
    assert scan.verdicts(console.getvalue()) == verdicts
    assert scan.run(console.getvalue())["calls"] == agents * tries
