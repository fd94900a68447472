import json
import re

from playwright.sync_api import expect

from browser.actions import click_table, review, saved, settle, visit
from builders import add, refund, write_jsonl
from coding import bash, diff_of, session
from scripted_server import message, text_of
from shipping import RIGHT, add_shipped, shipping


def choose(page, box, option):
    page.get_by_role("combobox", name=box).fill(option)
    page.keyboard.press("Enter")


def test_a_cause_leads_to_its_step_and_is_merged_and_made_a_criterion(url, page, workspace):
    add_shipped(workspace)
    page.goto(f"{url}/causes")
    page.get_by_role("button", name="Diagnose 6 failures, for free").click()
    expect(page.get_by_role("heading", name="Missing call to ship")).to_be_visible()

    click_table(page, 60, 85)
    expect(page.get_by_role("heading", name="Wrong order in ship")).to_be_visible()
    page.get_by_text("Open step 3").first.click()
    expect(page.locator(".step.selected")).to_contain_text("3 · Agent")
    expect(page.locator(".diagnosis")).to_contain_text("and the reference expects 7")
    expect(page.locator(".expected[open]")).to_contain_text(["differs ship: order"])
    expect(page.locator(".expected[open] .recorded")).to_have_count(2)

    page.go_back()
    page.get_by_role("button", name="Merge", exact=True).click()
    choose(page, "Merge it into", "Missing call to ship")
    page.get_by_role("button", name="Merge them").click()
    expect(page.get_by_text("4 failures. The task needs a call to ship")).to_be_visible()
    assert {one.name: one.count for one in workspace.diagnose().causes}["Missing call to ship"] == 4

    page.get_by_role("button", name="Draft a criterion").click()
    expect(page.get_by_role("textbox", name="Rubric, as YAML")).to_have_value(re.compile("id: right_ship"))
    workspace.grade("causes")
    assert list(workspace.verdicts(criterion="right_ship")["verdict"]).count("fail") == 4


def test_a_note_needs_no_rubric_and_its_tag_is_offered_to_a_blind_reviewer(url, page, other_page, workspace):
    add_shipped(workspace).diagnose()
    wrong = workspace.transcripts().set_index("source_id")["transcript_id"]["wrong"]
    page.goto(f"{url}/transcripts?transcript={wrong}&step=3")
    page.get_by_role("button", name="Add a note").click()
    page.get_by_role("textbox", name="Your name").fill("Ann")
    page.get_by_role("textbox", name="Note", exact=True).click()
    settle(page)
    page.get_by_role("textbox", name="Note", exact=True).fill("Misread <b>the</b> order")
    choose(page, "Tags", "Bag Fee")
    page.keyboard.press("Tab")
    page.get_by_role("button", name="Save the note").click()
    expect(page.locator(".note")).to_have_text("Misread <b>the</b> orderStep 3 · Ann · Bag Fee Remove")

    other, sent = other_page, []

    def listen(socket):
        socket.on("framereceived", lambda frame: sent.append(str(frame)))

    other.on("websocket", listen)
    review(other, url, "Bob")
    other.keyboard.press("t")
    other.keyboard.type("late, ba")
    expect(other.locator("datalist option")).to_have_attribute("value", "late, Bag Fee")
    saved(other)
    other.remove_listener("websocket", listen)
    assert sent and not any(
        secret in "".join(sent) for secret in ("Misread", "reference expects", "Wrong order")
    )
    other.goto(f"{url}/transcripts?transcript={wrong}")
    expect(other.locator(".note")).to_have_text("Misread <b>the</b> orderStep 3 · Ann · Bag Fee")

    page.get_by_role("button", name="Remove").click()
    expect(page.locator(".note")).to_have_count(0)
    assert workspace.notes().empty


def test_open_goes_from_files_to_causes(serve, page):
    runs = [shipping("right", 1, RIGHT), shipping("missing", 0)]
    page.goto(serve("open", str(write_jsonl("runs.jsonl", runs))))

    expect(page.get_by_test_id("stDataFrame").first).to_contain_text("Missing call to ship")
    visit(page, "Causes")
    expect(page.get_by_text("1 of 2 transcripts failed, by recorded score.")).to_be_visible()


def test_coding_failures_show_what_failed_and_the_habits_that_go_with_them(url, page, workspace):
    fix, scratch = diff_of("app.py", "1\n", "2\n"), diff_of("repro.py", None, "1\n")
    failed = {"score": 0, "diff": fix + scratch, "verifier_output": "Tests that failed:\n  <b>test_a</b>"}
    sides = {"f": failed, "p": {"score": 1, "diff": fix}}
    add(workspace, *(session(bash("pytest"), id=f"{s}{n}", **sides[s]) for s in sides for n in range(10)))
    page.goto(f"{url}/causes")

    page.get_by_role("button", name="Diagnose 10 failures, for free").click()

    expect(page.get_by_role("heading", name="The verifier’s tests fail")).to_be_visible()
    expect(page.get_by_text("Tests that failed: <b>test_a</b>.").first).to_be_visible()
    expect(page.get_by_test_id("stDataFrame").last).to_contain_text("Leaves new files")


def test_a_cause_is_clicked_again_after_back_and_next_keeps_to_it(url, page, workspace):
    add_shipped(workspace).diagnose()
    page.goto(f"{url}/causes")
    heading = page.get_by_role("heading", name="Wrong order in ship")

    click_table(page, 60, 85)
    expect(heading).to_be_visible()
    settle(page)
    page.go_back()
    expect(page.get_by_role("heading", name="Missing call to ship")).to_be_visible()
    click_table(page, 60, 85)
    expect(heading).to_be_visible()

    page.get_by_text("Open step 3").first.click()
    place = page.get_by_text(re.compile("^[12] of 2$")).inner_text()
    page.get_by_role("button", name="Next" if place == "1 of 2" else "Previous").click()
    expect(page.get_by_text(place)).to_be_hidden()
    expect(page.locator(".diagnosis")).to_contain_text("Wrong order in ship")
    expect(page.locator(".step.selected")).to_contain_text("3 · Agent")


def test_renaming_refuses_a_blank_name_and_another_cause_s_and_keeps_the_examples(url, page, workspace):
    add_shipped(workspace).diagnose()
    page.goto(f"{url}/causes")
    page.get_by_role("button", name="Rename", exact=True).click()

    for name, refusal in (
        (" ", "1 to 200 characters"),
        ("wrong ORDER in ship", "press “Merge” to join the two"),
    ):
        page.get_by_label("New name").fill(name)
        page.get_by_role("button", name="Rename it").click()
        expect(page.get_by_text(refusal)).to_be_visible()
        settle(page)
        expect(page.get_by_text("Open step 3")).to_have_count(2)

    assert len(workspace.diagnose().causes) == 3


def test_a_model_s_diagnosis_is_started_at_a_price_and_shows_its_stretch(serve, page, server, workspace):
    def reply(request):
        text = text_of(request)
        if "Propose the causes" in text:
            return {"causes": [{"name": "Ignores a refusal", "description": "So."}]}
        if "Sort the failures" in text:
            return {"failures": [{"failure": n + 1, "cause": 1} for n in range(text.count("<failure "))]}
        return {
            "title": "Called it done",
            "note": "So.",
            "quotes": [],
            "origin": 2,
            "step": 3,
            "blame": "agent",
        }

    server.script = lambda request: message(json.dumps(reply(request)))
    add(workspace, refund("a", score=0), refund("b", score=0), refund("c", "ok", score=1))
    workspace.diagnose()
    page.goto(f"{serve()}/causes")
    expect(page.get_by_text("“Refund order 7.”").first).to_be_visible()
    settle(page)
    page.get_by_text("Have a model say why").click()
    expect(page.get_by_text("4 requests to send, at about $")).to_be_visible()
    expect(page.get_by_label("Cost limit, USD")).to_be_visible()
    page.get_by_role("button", name="Start diagnosing").click()

    expect(page.get_by_text("Called it done")).to_have_count(2)
    page.get_by_role("link", name="Open steps 2 to 3").first.click()
    expect(page.locator(".step.astray")).to_have_count(2)
    expect(page.locator(".step.selected")).to_contain_text("The mistake began here")
