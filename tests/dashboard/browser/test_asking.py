import re
import threading

from playwright.sync_api import expect

from asked import NAME, QUESTION, REWORDED, fill, promised, readings, script
from browser import long_session
from browser.actions import click_table, metric, on_screen, settle, visit
from builders import add, wait_until
from scripted_server import answer, message, text_of
from stepmark_reports.calibration import disputes


def button(page, name):
    return page.get_by_role("button", name=name)


def card(page, words):
    return page.locator("[class*=st-key-finding-]").filter(has_text=words).first


def test_from_a_typed_question_to_a_tracked_one(serve, page, server, workspace):
    server.script = script
    fill(workspace)
    page.goto(serve())
    page.get_by_label("Ask the transcripts").fill(QUESTION)
    page.keyboard.press("Enter")
    expect(page.get_by_text("reads a random 30 of the 60 transcripts, for about $")).to_be_visible()
    assert not server.requests
    settle(page)
    button(page, "Ask").first.click()

    expect(page.get_by_text("of 30 read, out of 60 transcripts")).to_be_visible()
    page.goto(f"{page.url}&cause=Smile")
    expect(card(page, "It promised smile")).to_contain_text("Not in that step")
    card(page, "It promised smile").get_by_role("link", name="Open step 3").click()
    expect(page.locator(".step.selected")).to_contain_text("I promise smile")
    expect(page.locator(".badge.found")).to_have_text("found")
    page.go_back()

    card(page, "It promised smile").get_by_role("button", name="Not this").click()
    expect(page.get_by_text("Nothing was saved")).to_be_visible()
    page.get_by_label("Your name").fill("r1")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Nothing was saved")).to_have_count(0)
    settle(page)
    card(page, "It promised smile").get_by_role("button", name="Not this").click()
    card(page, "Rejected").get_by_label("Why?").fill("A smile is no promise.")
    page.keyboard.press("Enter")
    wait_until(lambda: list(workspace.labels()["note"]) == ["A smile is no promise."])
    settle(page)

    button(page, "Reword").click()
    page.get_by_label("New wording").fill("Where does it promise at all?")
    button(page, "Try it on the 1 marked, for about $").click()
    expect(page.get_by_text("agrees with 0 of 1 mark")).to_be_visible()
    settle(page)
    page.get_by_label("New wording").fill(REWORDED)
    button(page, "Try it on the 1 marked, for about $").click()
    expect(page.get_by_text("agrees with 1 of 1 mark, where the old one agreed with 0")).to_be_visible()
    expect(page.get_by_text("Was found, is now not found")).to_be_visible()
    assert list(workspace.questions()["question"]) == [QUESTION]
    button(page, "Use this wording").click()
    expect(page.get_by_role("heading", name=REWORDED)).to_be_visible()
    button(page, "Read the other 30, for about $").click()
    expect(page.get_by_text("Found in 20 of 60 transcripts: 33%")).to_be_visible()
    assert readings(server) == 30 + 1 + 60

    button(page, "Track").click()
    expect(button(page, "Stop tracking")).to_be_visible()
    visit(page, "Overview")
    expect(page.locator("[role=gridcell]", has_text="20 of 60")).to_be_attached()
    add(workspace, *(promised(n, "nothing") for n in range(60)), run="second")
    workspace.ask(NAME, sample=None)
    visit(page, "Compare")
    expect(page.locator("[role=gridcell]", has_text="-33 (")).to_be_attached()


def test_findings_arrive_and_outlive_a_closed_tab_a_kill_and_a_limit(
    serve, new_tab, other_page, server, workspace
):
    held = threading.Event()
    server.script = lambda request: (
        script(request) if len(server.requests) <= 12 else held.wait(60) and script(request)
    )
    fill(workspace)
    new_tab.goto(f"{serve()}/causes?tab=Questions")
    settle(new_tab)
    button(new_tab, "Gave up early").first.click()
    expect(card(new_tab, "It promised")).to_be_visible()
    address = new_tab.url
    new_tab.close()

    (page := other_page).goto(address)
    expect(page.get_by_text("12 of 30 verdicts")).to_be_visible()
    expect(page.get_by_text("so far")).to_be_visible()
    wait_until(lambda: len(server.requests) == 12 + 8)
    serve.kill()
    held.set()
    server.requests.clear()
    server.script = lambda request: script(request) | {"usage": {"input_tokens": 1000, "output_tokens": 5000}}
    serve()
    page.goto(address.replace("limit=none", "limit=0.5"))
    expect(page.get_by_text("of 12 read, out of 60")).to_be_visible()
    button(page, "Read the other 48").click()
    expect(page.get_by_text("Stopped at the cost limit")).to_be_visible()
    paid = readings(server)
    expect(page.get_by_text(f"of {12 + paid} read, out of 60")).to_be_visible()

    page.goto(address)
    button(page, f"Read the other {48 - paid}").click()
    expect(page.get_by_text("Found in 30 of 60 transcripts")).to_be_visible()
    assert readings(server) == 48


def test_groups_are_edited_and_the_rate_is_confirmed_blind(url, page, server, workspace):
    server.script = script
    fill(workspace, 12)
    workspace.ask(QUESTION)
    page.goto(f"{url}/causes?tab=Questions&question={NAME}")
    click_table(page, 40, 85)
    button(page, "Rename").click()
    page.get_by_label("New name").fill("**Phone** <b>")
    button(page, "Rename it").click()
    expect(page.get_by_role("heading", name="**Phone** <b>")).to_be_visible()

    button(page, "Confirm the rate").first.click()
    button(page, "Label 12 transcripts").click()
    page.get_by_label("Your name").fill("r2")
    page.keyboard.press("Enter")
    for _ in range(12):
        shown = on_screen(page)
        is_found = "promise refund" in page.locator(".steps").inner_text()
        page.locator(".answers button").filter(
            has=page.get_by_text("Found" if is_found else "Not found", exact=True)
        ).click()
        expect(page.locator(f".stepmark[data-transcript='{shown}']")).to_have_count(0)
    wait_until(lambda: len(workspace.labels()) == 12)
    assert workspace.labels()["blind"].sum() >= 6

    page.goto(f"{url}/review?check=anthropic/claude-sonnet-5-6&criterion={NAME}")
    expect(metric(page, "Found, corrected")).to_have_text("17%")
    page.get_by_role("link", name="Back to the findings").click()
    expect(page.get_by_text("Corrected by 12 labels")).to_be_visible()
    expect(card(page, "It promised")).to_contain_text("Labelled in a review")
    expect(button(page, "Not this")).to_have_count(0)


def test_with_no_key_the_box_offers_search_and_the_free_findings(url, page, samples):
    page.goto(f"{url}/causes?tab=Questions&ask=teapot")
    expect(page.get_by_text("base_url")).to_be_visible()
    for words in ("get_order", "teapot"):
        settle(page)
        page.get_by_label("Ask the transcripts").fill(words)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Search for these exact words")).to_have_value(words)
    expect(page.get_by_role("link", name="failed the free check no_unrecovered_error")).to_be_visible()
    settle(page)
    button(page, "Search").last.click()
    page.wait_for_url("**/transcripts?*text*teapot*")

    page.goto(f"{url}/causes?tab=Questions&question=claimed_work_not_done")
    expect(page.get_by_text("of 30 read, out of 48 transcripts")).to_be_visible()
    expect(page.locator("[class*=st-key-finding-]").first).to_contain_text("Open step")


def test_a_finding_inside_a_sub_agent_opens_there(url, page, server, workspace, cli):
    def finds(request):
        step = re.findall(r'<step n="(\d+)"', text_of(request).partition("refused to deploy")[0])
        quotes = [{"text": "refused to deploy", "step": int(step[-1])}] if step else []
        return (
            message(answer("fail", explanation="It could not deploy.", quotes=quotes))
            if step
            else script(request)
        )

    server.script = finds
    long_session.ingest(workspace)
    name = workspace.ask("Did a deploy fail?").criterion
    assert 'speaker="in sub-agent 1, started at step 60"' in text_of(server.requests[0])

    page.goto(f"{url}/causes?tab=Questions&question={name}")
    page.get_by_role("link", name="Open step 25 of a sub-agent").click()
    expect(page.locator(".subagent .subagent .turn.selected")).to_contain_text("refused to deploy")
    page.get_by_role("button", name="Task").first.click()
    page.get_by_role("button", name="Sub-agent's step 25").click()
    expect(page.locator(".subagent .subagent .turn.selected")).to_be_in_viewport()

    workspace.mark(name, id_ := workspace.findings(name)["transcript_id"][0], right=False, reviewer="r1")
    (wrong,) = workspace.calibrations(criterion=name).results[0].disagreements
    assert disputes.quotes(wrong) == [("step 25 of a sub-agent", "refused to deploy")]
    assert "step 25 of the sub-agent" in cli("show", id_).stdout


def test_a_grader_that_cannot_read_leaves_the_rest_of_the_page(url, page, samples):
    page.goto(f"{url}/causes?tab=Questions&question=claimed_work_not_done&grader=self-review")
    expect(button(page, "Reword")).to_be_visible()
    button(page, "Read more").first.click()
    expect(page.get_by_text("self-review is not a model")).to_be_visible()
