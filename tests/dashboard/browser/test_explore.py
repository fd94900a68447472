import re
from pathlib import Path

from playwright.sync_api import expect

from browser.actions import click_table, metric, open_first_row
from builders import add, agent, refund, used, user


def test_a_deep_link_opens_the_step_and_the_address_follows_a_click(url, page, other_page, workspace):
    calls = (message for n in range(2, 300) for message in used("read", [n], f"RESULT{n}."))
    (long,) = add(workspace, {"messages": [user("Go"), *calls, agent("Done")]})
    mine, colleague = page, other_page

    mine.goto(f"{url}/transcripts?transcript={long.transcript_id}&step=250")
    expect(mine.locator(".step.selected")).to_contain_text("RESULT250.")
    mine.get_by_text("RESULT251.").click()
    colleague.goto(mine.url)

    expect(colleague.locator(".step.selected")).to_contain_text("RESULT251.")
    expect(colleague.locator(".step.selected")).to_be_in_viewport()


def test_a_figure_opens_its_transcripts_and_the_table_downloads_as_safe_csv(url, page, workspace):
    add(workspace, refund("a", task="=1+1"), refund("b", "fine"), refund("c", "a needle"))
    add(workspace, refund("d", "ok"), refund("e", "a haystack", parent="d"), run="team")

    page.goto(url)
    page.get_by_role("link", name="Tool errors").click()
    expect(page.get_by_text("1 transcript. Click")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    assert Path(download.value.path()).read_text("utf-8").count(",a,'=1+1,") == 1

    page.goto(f"{url}/?by=tool")
    page.locator(".st-key-fates .barlayer .point").last.hover(force=True)
    expect(page.locator(".hovertext")).to_be_visible()
    page.mouse.down()
    page.mouse.up()
    expect(page).to_have_url(f"{url}/transcripts?where=tool.claimed_success%3Drefund")
    page.go_back()
    expect(page).to_have_url(f"{url}/?by=tool")

    page.goto(f"{url}/transcripts?where=text=haystack")
    open_first_row(page)
    expect(page.locator(".subagent").get_by_text("a haystack")).to_be_in_viewport()

    page.goto(f"{url}/transcripts?where=text=NEEDLE")
    expect(page.get_by_text("1 transcript. Click")).to_be_visible()
    open_first_row(page)
    expect(page.locator(".step.selected")).to_contain_text("a needle")
    page.get_by_role("button", name="All transcripts").click()
    expect(page.get_by_role("textbox", name="Search")).to_have_value("NEEDLE")


def test_a_row_opens_its_transcripts_under_the_filters_that_were_chosen(url, page, samples):
    page.goto(f"{url}/?by=failure")
    page.get_by_role("combobox", name="Run").click()
    page.get_by_role("option", name="hasty").click()
    expect(page).to_have_url(re.compile("run=hasty"))
    expect(metric(page, "Transcripts")).to_have_text("24")

    click_table(
        page, 30, 50, table=3
    )  # The first three hold the causes, the tracked question and the actions.

    expect(page).to_have_url(re.compile(r"/transcripts\?.*where=verdict\.\w+%3Dfail.+by"))
    expect(page.get_by_text("transcripts. Click one")).to_be_visible()
