"""The page as a parser reads it. What needs a browser is in test_page.py."""

import base64
import hashlib
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import pytest
from support import transcripts as write
from support.transcripts import PROMPT, Step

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
