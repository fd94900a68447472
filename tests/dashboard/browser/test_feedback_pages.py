from playwright.sync_api import expect

from browser.actions import open_first_row, review, settle
from builders import add, refund
from stepmark_calibration.review import queues

COMMENT = "**Wrong** order <b>7</b> ![x](y)"


def test_feedback_leads_from_its_chart_to_its_words_and_is_kept_from_a_reviewer(url, page, workspace):
    ids = [one.transcript_id for one in add(workspace, *(refund(name, name) for name in "abcd"))]
    for id_, value, comment in zip(ids, ("up", "up", "down"), (None, None, COMMENT), strict=False):
        workspace.feedback(id_, "thumbs", value, comment)

    page.goto(url)
    chart = page.locator(".st-key-feedback-thumbs")
    expect(page.get_by_text("thumbs: 3 of 4 transcripts rated")).to_be_visible()
    expect(chart.locator(".annotation-text")).to_have_text(["1 (33%)", "2 (67%)"])
    settle(page)
    chart.locator(".barlayer .point").first.hover(force=True)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    expect(page.get_by_text("1 transcript. Click")).to_be_visible()
    open_first_row(page)
    expect(page.get_by_text(f"thumbs: down “{COMMENT}”")).to_be_visible()

    assert review(page, url, "Ada", queue=queues.FEEDBACK) == ids[2]
    expect(page.get_by_text("order <b>7")).to_have_count(0)
