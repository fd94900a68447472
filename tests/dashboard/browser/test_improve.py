from playwright.sync_api import expect

from browser.actions import settle
from stepmark_calibration.labels.reference import is_dev
from strict import NOTE, add_graded, add_labelled, import_verdicts


def test_not_trusted_leads_through_improve_to_a_new_grader_s_verdicts(url, page, workspace):
    missed = add_labelled(workspace)[1::4]
    import_verdicts(workspace)
    page.goto(f"{url}/calibration")
    expect(page.get_by_text("Not trusted: it catches 50% of failures")).to_be_visible()
    expect(page.get_by_text("Missed failure: ")).to_have_count(sum(is_dev(one.task) for one in missed))
    assert workspace.sql("FROM held_back_looks").empty
    page.get_by_text("held back too").click()
    expect(page.get_by_text("Missed failure: ")).to_have_count(15)

    page.get_by_role("button", name="Improve").click()
    page.get_by_role("button", name="Train the critic").click()

    expect(page.get_by_text("Better than judge: kappa went from 0.50 to 1.00")).to_be_visible()
    expect(page.get_by_text("its disagreements were looked at 1 time")).to_be_visible()
    page.get_by_text("Its calibration").click()
    expect(page.get_by_text("Trusted: it catches 100% of failures")).to_be_visible()
    page.goto(f"{url}/transcripts?transcript={missed[0].transcript_id}")
    expect(page.locator(".panel details", has_text="ok-critic")).to_contain_text("the chance of a pass at")


def test_guidance_is_estimated_measured_and_accepted(serve, page, server, workspace):
    add_graded(workspace, server)
    page.goto(f"{serve()}/calibration?tab=Improve")
    page.get_by_text("Guidance", exact=True).click()
    expect(page.get_by_text("requests to send, at about $")).to_be_visible()
    assert server.requests == []

    page.get_by_role("button", name="Write and measure guidance").click()
    expect(page.get_by_test_id("stCode")).to_contain_text(NOTE)
    expect(page.get_by_text("Not trusted: ")).to_be_visible()
    settle(page)
    page.get_by_role("button", name="Accept the guidance").click()

    expect(page.get_by_role("button", name="Withdraw the guidance")).to_be_visible()
    assert workspace.calibrate()["accuracy"][0] == 1
