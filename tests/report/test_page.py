"""The page of `loopbreak scan --html`, in Chromium."""

import re

import pytest
from playwright.sync_api import expect
from support import transcripts as write
from support.browser import chromium
from support.transcripts import FAILING, LOOP, PROMPT, Step, edit, read, shell

pytestmark = pytest.mark.real_programs

POLL = Step("TaskOutput", {"task_id": "1"}, "status: running")
AGAIN = read("notes.md", "Remember the milk.")
EVERY_KIND = [PROMPT, AGAIN, AGAIN, edit("a.js", "x", "y"), POLL, POLL, *[FAILING] * 6]
HOSTILE = '</script></title>"><img src=x onerror="document.title=1"><script>document.title=1</script>{{ 7 * 7 }}'


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=60_000)
    with chromium() as browser:
        yield browser


@pytest.fixture
def show(browser, sandbox):
    """Opens the page of these runs offline, and fails on any request or error that it causes."""
    contexts, troubles = [], []

    def show(runs, *flags, width=1100, **options):
        (sandbox.project / "runs.jsonl").write_text(write.lines(runs))
        done = sandbox.loopbreak("scan", sandbox.project / "runs.jsonl", "--html", "report.html", *flags)
        assert done.returncode == 0, done.stderr
        url = (sandbox.project / "report.html").as_uri()
        contexts.append(browser.new_context(offline=True, viewport={"width": width, "height": 800}, **options))
        page = contexts[-1].new_page()
        page.on("request", lambda request: request.url == url or troubles.append(request.url))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.goto(url)
        return page

    yield show
    for context in contexts:
        context.close()
    assert troubles == []


def test_it_has_totals_and_lists_only_the_runs_with_findings(show, sandbox):
    page = show([write.trace(LOOP, "mild"), write.trace(LOOP[:2], "healthy"), write.trace(EVERY_KIND, "bad")])
    expect(page.get_by_role("heading", level=1)).to_have_text("2 loops in 2 of 3 runs")
    expect(page.get_by_role("rowheader")).to_have_text(["bad", "mild"])
    expect(page.locator(".totals b")).to_have_text(["6", "1 min", "\N{EN DASH}", "5 of 5"])
    expect(page.get_by_text("1 other run had no findings")).to_be_visible()
    assert not re.search(f"healthy|left-pad|{sandbox.project}", page.content())


def test_no_loops_is_said_plainly(show):
    expect(show([write.trace(LOOP[:2])]).get_by_role("heading")).to_have_text("No loops in 1 run")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_each_kind_of_call_has_its_own_colour_and_height(show, scheme):
    page = show([write.trace(EVERY_KIND)], color_scheme=scheme)
    looks = page.locator(".call").evaluate_all(
        """calls => calls.map(call => {
            const bar = getComputedStyle(call, "::before");
            return [call.classList[1], bar.backgroundColor, bar.height];
        })"""
    )
    assert [look[0] for look in looks] == ["news", "repeat", "change", "news", "wait", *["failure"] * 6]
    assert [len(set(column)) for column in zip(*looks, strict=True)] == [5, 5, 5]
    expect(page.locator(".timeline .sign")).to_have_class(["sign refuse"] * 2 + ["sign stop"])
    red = int(re.search(r"\d+", page.evaluate("getComputedStyle(document.body).backgroundColor"))[0])
    assert (red < 128) == (scheme == "dark")


def test_selecting_a_verdict_shows_why(show):
    page = show([write.trace(LOOP)])
    expect(page.locator(".why:visible")).to_have_count(0)
    page.get_by_role("button", name="Refuse. Call 4: npm test").click()
    for words in ("npm test failed 2× in a row", "repeated-failure", "calls 2\N{EN DASH}3", "would have been right"):
        expect(page.locator(".why:visible")).to_contain_text(words)
    assert page.locator(".evidence").evaluate_all("calls => calls.map(call => call.dataset.call)") == ["1", "2"]


def test_it_can_be_used_by_keyboard(show):
    page = show([write.trace(EVERY_KIND)])
    why = page.locator(".why:visible")
    for key in ("Tab", "Enter", "Tab", "Enter"):
        page.keyboard.press(key)
    expect(why).to_contain_text("call 8")
    page.keyboard.press("ArrowRight")
    expect(why).to_contain_text("call 9")
    page.keyboard.press("End")
    expect(page.locator(":focus")).to_have_attribute("aria-label", re.compile("^Stop"))
    page.keyboard.press("Escape")
    expect(why).to_have_count(0)
    for key in ("Tab", "Space"):
        page.keyboard.press(key)
    expect(why).to_contain_text("call 8")


def test_it_fits_a_phone(show):
    wordy = shell(f"make {'x' * 300}", "y" * 300, failed=True)
    page = show([write.trace([*[wordy] * 60], "long-name-" + "n" * 100)], "--details", width=320, has_touch=True)
    page.locator(".loops button").tap()
    expect(page.locator(".why:visible")).to_contain_text("yyy")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320


def test_transcript_text_stays_text(show):
    page = show([write.trace([Step(HOSTILE, {"q": HOSTILE}, HOSTILE, True)] * 5, HOSTILE)], "--details")
    page.locator(".timeline button").first.click()
    expect(page.get_by_role("rowheader")).to_have_text(HOSTILE)
    expect(page.locator(".why:visible pre").last).to_have_text(HOSTILE)
    assert (page.title(), page.locator("img").count(), page.locator("script").count()) == ("loopbreak scan", 0, 1)
