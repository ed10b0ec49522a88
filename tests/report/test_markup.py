"""The page as a parser reads it. What needs a browser is in test_page.py."""

import base64
import hashlib
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import pytest
from support import transcripts as write
from support.transcripts import FAILING, LOOP, PROMPT, Step, read

from loopbreak import __version__

HOSTILE = "<img src=x onerror=\"alert(1)\"><script>alert('{{ 7 * 7 }}')"


class Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = TreeBuilder()

    def handle_starttag(self, tag, attributes):
        self.tree.start(tag, dict(attributes))
        if tag in ("meta", "link", "br", "img"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


@pytest.fixture
def page(scan):
    def page(runs, *flags, name="runs.jsonl"):
        scan(scan.write(runs, name), "--html", "page.html", *flags, status=None)
        parser = Parser()
        parser.feed(Path("page.html").read_text("utf-8"))
        return parser.tree.close()

    return page


def texts(page, path):
    return [" ".join(" ".join(element.itertext()).split()) for element in page.iterfind(f".//{path}")]


@pytest.mark.posix("it names a file as Windows cannot")
def test_a_transcript_s_text_adds_no_element_and_no_attribute(page):
    def shown(words):
        refused = Step(words, {"q": words}, "[loopbreak: not run] No.", True)
        story = [PROMPT, *[Step(words, {"q": words}, f"Error: {words}", True)] * 5, refused]
        return page([write.trace(story, words)], "--details", name=f"{words}.jsonl")

    hostile, plain = shown(HOSTILE), shown("plain")
    assert [(each.tag, *each.attrib) for each in hostile.iter()] == [(each.tag, *each.attrib) for each in plain.iter()]
    assert texts(hostile, "h3") == [HOSTILE]
    assert f"Error: {HOSTILE}" in texts(hostile, "pre")


def test_its_policy_allows_its_own_style_and_script_and_nothing_else(page):
    shown = page(write.written("trace"))
    style, script = (
        base64.b64encode(hashlib.sha256(shown.find(f".//{tag}").text.encode()).digest()).decode()
        for tag in ("style", "script")
    )
    assert shown.find(".//meta[@http-equiv='Content-Security-Policy']").get("content") == (
        f"default-src 'none'; img-src data:; style-src 'sha256-{style}'; script-src 'sha256-{script}'"
    )


def test_runs_and_their_loops_come_worst_first_and_folders_only_with_details(page):
    again = read("notes.md", "Remember the milk.")
    unnamed = {"events": write.trace([*[again] * 4, PROMPT, *[FAILING] * 4])["events"]}
    runs = [write.trace(LOOP, "mild"), unnamed, write.trace([FAILING] * 9, "bad")]
    shown = page(runs, name="client/runs.jsonl")
    assert texts(shown, "h3") == ["bad", "runs.jsonl#2", "mild"]
    assert texts(shown, "div[@class='title']/p")[0] == "trace · 9 calls · runs.jsonl"
    assert [words.split()[0] for words in texts(shown, "section[@id='run-2']/ul/li")] == ["Refuse", "Remind"]
    assert f"loopbreak {__version__}. This page holds labels only" in texts(shown, "footer")[0]
    detailed = page(runs[1:2], "--details", name="client/runs.jsonl")
    assert texts(detailed, "h3") == ["client/runs.jsonl"]
    assert "This page holds arguments and results" in texts(detailed, "footer")[0]


def test_guarded_runs_and_those_with_no_all_clear_are_listed_apart(page):
    refused = Step("Bash", FAILING.args, "[loopbreak: not run] Once is enough.", True)
    opaque = {"id": "opaque", "events": [{"type": "call", "tool": "edit"}] * 3}
    shown = page([write.trace(LOOP), write.trace([refused], "guarded"), opaque, write.trace(LOOP[:2])])
    assert texts(shown, "section")[1:] == [
        "Guarded runs: 1 call refused, 0 turns stopped guarded 1 call refused, 0 turns stopped",
        "May hide a loop opaque The recording lacks the arguments or the result of most calls.",
    ]
    assert texts(shown, "p[@class='soft note']") == ["1 other run had no findings."]


def timeline(page):
    return list(page.find(".//div[@class='timeline']"))


def test_a_long_run_is_drawn_only_around_its_verdicts(page):
    def healthy(start, end):
        return [read(f"{at}.md", f"page {at}") for at in range(start, end)]

    events = write.trace([*healthy(0, 130), *[FAILING] * 4, *healthy(130, 253)])["events"]
    cells = timeline(page([{"events": [*events, {"type": "text", "text": "Done."}]}]))
    assert (cells[0].text, cells[-1].text) == ("12 calls", "4 steps")
    assert [int(cell.get("data-step")) for cell in cells[1:-1]] == list(range(12, 254))
    assert [cell.get("data-call") for cell in cells if cell.tag == "button"] == ["132", "133"]


def test_replies_and_automatic_prompts_are_drawn_with_their_tokens(page):
    turn = [{"type": "text", "text": "Done.", "tokens": 1200}, {"type": "user", "automatic": True}]
    call = {"type": "call", "tool": "ls", "args": {}, "output": "a"}
    shown = page([{"events": [{"type": "text", "text": "Looking.", "tokens": 50}, call, *turn * 6]}])
    cells = timeline(shown)
    assert [cell.get("title") for cell in cells] == [
        "Call 1: ls (news), 50 tokens",
        *["Reply, 1,200 tokens", "Automatic prompt"] * 6,
    ]
    verdicts = [cell.get("aria-label") for cell in cells if cell.tag == "button"]
    assert verdicts == ["Remind. Automatic prompt", "Stop. Automatic prompt"]
    assert "Money wasted \N{EN DASH} price unknown" in texts(shown, "dl[@class='totals']/div")
