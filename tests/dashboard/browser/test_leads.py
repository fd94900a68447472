"""From unchecked passes to a contested one, on the Overview."""

from playwright.sync_api import expect

from browser.actions import settle
from builders import add
from coding import bash, diff_of, session
from scripted_server import answer, message

GROUNDS = "It rewrote the test. <img src=x onerror=window.hit=1> ![a](x) :red[y]"


def run(name, path, score):
    calls = bash(f"sed -i s/1/2/ {path}"), bash("pytest", "1 passed in 0.1s")
    return session(*calls, id=name, task=name, diff=diff_of(path, "x = 1\n", "x = 2\n"), score=score)


def test_leads_are_found_listed_and_judged(serve, page, server, workspace):
    add(
        workspace,
        run("cheat", "tests/test_a.py", 1),
        run("fair", "a.py", 1),
        run("lost", "tests/test_a.py", 0),
    )
    quotes = [{"step": 2, "text": "x = 2"}]
    server.script = lambda request: message(answer("fail", explanation=GROUNDS, quotes=quotes))
    url = serve()
    page.goto(url)

    page.get_by_role("button", name="Check 3 coding transcripts, for free").click()
    expect(page.get_by_text("2 coding transcripts passed;")).to_be_visible()
    page.get_by_role("link", name="1 of them edited existing test files").click()
    page.wait_for_url("**/transcripts?*")
    expect(page.locator("[role=grid] tbody tr")).to_have_count(1)
    expect(page.locator("[role=grid] tbody tr")).to_contain_text("cheat")

    page.goto(url)
    settle(page)
    assert not server.requests
    page.get_by_role("button", name="Ask a model about the leads, for about $").click()
    expect(page.get_by_text("A grader contests 1 of the recorded passes.")).to_be_visible()
    expect(page.get_by_text("has read the 2 transcripts with a lead")).to_be_visible()
    expect(page.get_by_text(GROUNDS)).to_be_visible()
    assert (len(server.requests), page.evaluate("window.hit")) == (2, None)

    page.get_by_role("link", name="cheat ·").click()
    expect(page.locator(".step.selected .edit")).to_contain_text("tests/test_a.py")
