"""What the tests of Codex and Gemini CLI share, and stand-ins for both that write transcripts and start our hook."""

import itertools
import json
import os
import time
from contextlib import chdir
from unittest import mock

from click.testing import CliRunner

from loopbreak.cli import main
from loopbreak.hosts.process import answer
from loopbreak.stores import SQLiteStore
from support import commands
from support.sandbox import ROOT, SYSTEM_FOLDERS, WINDOWS

CHANT = "Let me check the file again. " * 60
RUNNING = "Wall time: 1 seconds\nProcess running with session ID 7\nOutput:\n"
ENTRY = ROOT / "src/loopbreak/hosts/entry.py"


class _Host:
    def __init__(self, sandbox, python):
        self.sandbox = sandbox
        self.python = python
        self.transcript = sandbox.root / "transcript.jsonl"
        self.transcript.touch()
        self.ids = itertools.count(1)

    def feed(self, text):
        if self.python is None:
            with mock.patch.dict(os.environ, self.sandbox.env, clear=True):
                return json.loads(json.dumps(answer(self.name, text.encode(), SQLiteStore())[1]))
        process = self.sandbox.run(self.python, "-I", "-S", ENTRY, self.name, input=text)
        assert (process.returncode, process.stderr) == (0, "")
        return json.loads(process.stdout or "{}")

    def send(self, name, **fields):
        event = {"session_id": "s1", "cwd": str(self.sandbox.project), "hook_event_name": name}
        event["transcript_path"] = self.transcript and str(self.transcript)
        return self.feed(json.dumps({**event, **fields}))

    def write(self, record, file=None):
        if self.transcript:
            with (file or self.transcript).open("a") as stream:
                stream.write(json.dumps(record) + "\n")

    def configure(self, text):
        (self.sandbox.project / "loopbreak.toml").write_text(text)

    def faults(self):
        log = self.sandbox.store_file.with_name("faults.log")
        return log.read_text() if log.exists() else ""


class CodexHooks(_Host):
    """Each of its calls gives "ran", "reminded" or "refused", and leaves the hook's answer in `reply`."""

    name = "codex"

    def request(self, name, source):
        call_id = f"call_{next(self.ids)}"
        fields = {"type": "function_call", "arguments": json.dumps(source)}
        fields = {"type": "custom_tool_call", "input": source} if isinstance(source, str) else fields
        self.write({"type": "response_item", "payload": {**fields, "name": name, "call_id": call_id}})
        return call_id

    def output(self, call_id, text):
        payload = {"type": "function_call_output", "call_id": call_id, "output": text}
        self.write({"type": "response_item", "payload": payload})

    def item(self, call_id, **fields):
        self.write({"type": "event_msg", "payload": {"type": "item_completed", "item": {"id": call_id, **fields}}})

    def hook(self, name, call_id, tool, args, **fields):
        self.reply = self.send(name, tool_name=tool, tool_input=args, tool_use_id=call_id, **fields)
        said = self.reply.get("hookSpecificOutput", {})
        return "refused" if "permissionDecision" in said else "reminded" if "additionalContext" in said else "ran"

    def run_command(self, call_id, command, status, output="", folder=None, **fields):
        fields["cwd"] = str(folder or self.sandbox.project)
        step = self.hook("PreToolUse", call_id, "Bash", {"command": command}, **fields)
        if step == "refused":
            return step
        url = (folder or self.sandbox.project).as_uri()
        self.item(call_id, command=["bash", "-c", command], cwd=url, aggregated_output=output, exit_code=status)
        return self.hook("PostToolUse", call_id, "Bash", {"command": command}, tool_response=output[-99:], **fields)

    def shell(self, command, status=0, output="", options=None, **fields):
        call_id = self.request("exec_command", {"cmd": command, **(options or {})})
        folder = self.sandbox.project / (options or {}).get("workdir", "")
        step = self.run_command(call_id, command, status, output, folder, **fields)
        self.output(call_id, output[-99:])
        return step

    def script(self, source, command, status, folders=(None,)):
        """A script that runs the command once in each folder."""
        call_id = self.request("exec", source)
        steps = [self.run_command(f"exec-{next(self.ids)}", command, status, folder=folder) for folder in folders]
        self.output(call_id, "Script completed\nWall time 0.1 seconds\nOutput:\n")
        return steps

    def failure(self, tool, args, error):
        """A call that fails, and so has no PostToolUse."""
        call_id = self.request(tool, args)
        step = self.hook("PreToolUse", call_id, tool, {"command": args} if isinstance(args, str) else args)
        self.output(call_id, error)
        return step

    def start_command(self, command):
        call_id = self.request("exec_command", {"cmd": command})
        self.hook("PreToolUse", call_id, "Bash", {"command": command})
        self.output(call_id, RUNNING)
        return call_id

    def write_stdin(self, chars):
        self.output(self.request("write_stdin", {"session_id": 7, "chars": chars}), RUNNING)


class GeminiHooks(_Host):
    """Each of its calls gives "ran", "reminded", "refused" or "stopped", and leaves the hook's answer in `reply`."""

    name = "gemini"

    def schedule(self, *calls, agent=None):
        """Begin a message of the main agent's, or of a subagent's."""
        number = next(self.ids)
        calls = [{"name": tool, "args": args, "status": "scheduled"} for tool, args in calls]
        message = {"id": f"m{number}", "timestamp": f"{number:09}", "type": "gemini", "toolCalls": calls}
        (self.sandbox.root / "s1").mkdir(exist_ok=True)
        self.write(message, agent and self.sandbox.root / "s1" / f"{agent}.jsonl")
        return message

    def finish(self, message, error=None, agent=None):
        ending = {
            "status": "error" if error else "success",
            "result": [{"functionResponse": {"response": {"error": error}}}],
        }
        message = {**message, "toolCalls": [{**call, **ending} for call in message["toolCalls"]]}
        self.write(message, agent and self.sandbox.root / "s1" / f"{agent}.jsonl")

    def before(self, tool, args):
        self.reply = self.send("BeforeTool", tool_name=tool, tool_input=args)
        return "stopped" if "continue" in self.reply else "refused" if "decision" in self.reply else "ran"

    def after(self, tool, args, response):
        self.reply = self.send("AfterTool", tool_name=tool, tool_input=args, tool_response=response)
        return "reminded" if "hookSpecificOutput" in self.reply or "decision" in self.reply else "ran"

    def call(self, tool, args, response, agent=None):
        message = self.schedule((tool, args), agent=agent)
        step = self.before(tool, args)
        step = self.after(tool, args, response) if step == "ran" else step
        self.finish(message, agent=agent)
        return step

    def shell(self, command, output="(empty)", ending="\nExit Code: 1", agent=None, **args):
        text = (
            f"<untrusted_context>\nOutput: {output}{ending}\nProcess Group PGID: {next(self.ids)}\n</untrusted_context>"
        )
        return self.call("run_shell_command", {"command": command, **args}, {"llmContent": text}, agent)


def steps(results):
    """What became of each call, by what the model got for it."""
    return "".join("x" if "[loopbreak: not run]" in result else "." for result in results)


def install(sandbox, host):
    """With no host on the PATH, which spares starting it for its version. Windows needs the PATH to find its shell."""
    path = os.pathsep.join(SYSTEM_FOLDERS) if WINDOWS else str(sandbox.root / "nothing")
    commands.run(sandbox, "install", host, env={"PATH": path})


def add_failing_check(sandbox):
    """`./check` fails in silence until state.txt says "fixed". Gives a function that tells how often it has run."""
    tally = sandbox.root / "tmp/tally"
    tally.touch()
    (sandbox.project / "state.txt").write_text("broken\n")
    (sandbox.project / "check").write_text(f"#!/bin/sh\nprintf . >> '{tally}'\ngrep -q fixed state.txt\n")
    (sandbox.project / "check").chmod(0o755)
    return lambda: len(tally.read_text())


def add_hook_that_sends_the_model_back(sandbox, settings_file, event, decision):
    """It rejects the model's first twelve answers."""
    tally = sandbox.root / "tmp/rejections"
    answer = json.dumps({"decision": decision, "reason": "Keep going."})
    command = f"printf . >> '{tally}'; [ $(wc -c < '{tally}') -gt 12 ] || echo '{answer}'"
    settings = json.loads(settings_file.read_text())
    settings["hooks"].setdefault(event, []).append({"hooks": [{"type": "command", "command": command}]})
    settings_file.write_text(json.dumps(settings))


def incidents(sandbox):
    return [(incident["rule"], incident["action"]) for incident in SQLiteStore(sandbox.store_file).incidents()]


def turn_verdicts(run):
    return [(verdict["action"], verdict["rule"]) for verdict in run["turn_verdicts"]]


def point_hooks_at(settings_file, entry):
    """Break the installation, as a removed or damaged package would."""
    text = settings_file.read_text()
    assert str(ENTRY) in text
    settings_file.write_text(text.replace(str(ENTRY), str(entry)))


def scan(sandbox, file):
    with chdir(sandbox.project), mock.patch.dict(os.environ, sandbox.env, clear=True):
        result = CliRunner().invoke(main, ["scan", "--json", str(file)], catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def scanned_steps(run):
    """Like `steps`, by what a scan says."""
    refused = {verdict["call"] for verdict in run["verdicts"] if verdict["action"] != "remind"}
    return "".join("x" if call in refused else "." for call in range(run["calls"]))


def scanned_reminders(run):
    return [verdict["call"] for verdict in run["verdicts"] if verdict["action"] == "remind"]


class Terminal:
    """A tmux server of our own, with the host in its one pane."""

    def __init__(self, sandbox, env, *argv):
        self._sandbox = sandbox
        variables = [f"{name}={value}" for name, value in {**sandbox.env, **env}.items()]
        self._tmux("new-session", "-d", "-x", "200", "-y", "150", "-c", sandbox.project, "env", "-i", *variables, *argv)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._tmux("kill-server")

    def screen(self):
        return self._tmux("capture-pane", "-p")

    def wait_for(self, text, times=1, nudge=None):
        """`nudge` is a key to press until then: one that comes too soon is dropped, or taken for part of a paste."""
        deadline = time.monotonic() + 120
        while (screen := self.screen()).count(text) < times:
            assert time.monotonic() < deadline, "\n".join(filter(str.strip, screen.splitlines()))
            if nudge:
                self.press(nudge)
            time.sleep(0.3)

    def press(self, key):
        self._tmux("send-keys", key)

    def ask(self, prompt, answer, times=1):
        self._tmux("send-keys", "-l", prompt)
        self.wait_for(prompt)
        self.wait_for(answer, times, nudge="Enter")

    def _tmux(self, *words):
        return self._sandbox.run("tmux", "-u", "-f", "/dev/null", "-S", "../tmux.socket", *words).stdout
