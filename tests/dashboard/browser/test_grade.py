import threading

from playwright.sync_api import expect

from browser.actions import settle, visit
from builders import add, refund
from scripted_server import error, message

GRADER = "anthropic/claude-haiku-5-5"


def test_the_grader_and_the_limit_are_kept_and_progress_tells_all(serve, page, new_page, server, workspace):
    add(workspace, refund("a"))
    replies, release = [message(), error(400, text="Odd <b>thing</b>.")], threading.Event()
    server.script = lambda request: replies.pop(0) if replies else release.wait(60) and message()
    url = serve()
    page.goto(f"{url}/grade?rubric=default")
    settle(page)
    page.get_by_role("combobox", name="Model grader").click()
    page.get_by_role("option", name=GRADER).click()
    settle(page)
    page.get_by_label("Cost limit, USD").fill("2")
    page.keyboard.press("Enter")
    page.wait_for_url("**limit=2*")
    settle(page)
    page.get_by_role("button", name="Start grading").click()

    expect(page.get_by_text(f"Grading with default by {GRADER}")).to_be_visible()
    expect(
        page.get_by_text("1 scored, 1 unscored, $0.0001 spent. Last error: HTTP 400: Odd <b>")
    ).to_be_visible()
    visit(page, "Upload")
    page.wait_for_url("**/upload*")
    settle(page)
    release.set()
    visit(page, "Grade")
    (second := new_page()).goto(f"{url}/grade")
    for visitor in (page, second):
        expect(visitor.get_by_text(f"Graded with default by {GRADER}: 3 scored")).to_be_visible()
        expect(visitor.get_by_text("1 request to send")).to_be_visible()
        expect(visitor.get_by_label("Cost limit, USD")).to_have_value("2.00")
        expect(visitor.get_by_role("combobox", name="Model grader")).to_have_value(GRADER)

    page.get_by_label("Cost limit, USD").fill("")
    page.keyboard.press("Enter")
    page.wait_for_url("**limit=none*")
    page.reload()
    expect(page.get_by_label("Cost limit, USD")).to_have_value("")
