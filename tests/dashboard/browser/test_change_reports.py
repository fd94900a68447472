from playwright.sync_api import expect

from benchmarks import weeks
from browser.actions import metric, settle
from builders import add, agent, used, user, write_jsonl


def downloaded(page, button):
    """The file as its reader sees it. The page is left on it."""
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    page.set_content(download.value.path().read_text("utf-8"))
    return page.locator("body")


def test_compare_opens_on_the_latest_runs_and_its_file_has_the_pages_figures(workspace, url, page):
    workspace.ingest(
        write_jsonl(
            "a.jsonl", [one for one in weeks.records() if one["run"] in ("week-1", "week-9", "week-10")]
        )
    )
    workspace.diagnose()
    page.goto(f"{url}/compare")
    settle(page)
    expect(page.get_by_text("between week-9 and week-10")).to_be_visible()

    page.goto(f"{url}/compare?a=week-1")
    expect(page.get_by_text("week-10 does worse where tier is basic (from 48% to 16%)")).to_be_visible()
    settle(page)
    slices, causes = (page.locator(f"[class*=st-key-{key}] td") for key in ("slices", "causes"))
    expect(slices).to_have_count(10)
    expect(causes).to_have_count(30)
    shown = [*slices.all_text_contents(), *causes.all_text_contents(), metric(page, "B less A").inner_text()]
    file = downloaded(page, "Download comparison")

    expect(file.locator(".answer")).to_contain_text("it passes 58% of the time, against 44%")
    expect(file.locator(".bars")).to_be_in_viewport(ratio=1)
    text = " ".join(file.text_content().split())
    assert [figure for figure in shown if figure not in text] == [] and "+14 points" in shown


def test_the_overviews_trend_is_drawn_and_downloaded(workspace, url, page):
    workspace.ingest(write_jsonl("a.jsonl", weeks.records(4, noise=0)))
    page.goto(f"{url}/?by=tier")

    settle(page)
    expect(page.locator(".st-key-trend .scatterlayer .point")).to_have_count(4)
    expect(page.locator(".st-key-rates .ytick")).to_have_text(["basic", "gold"])
    said = page.get_by_text("Against week-1, week-4 does worse").inner_text()
    page.get_by_role("radio", name="Tokens").click()
    expect(page.locator(".st-key-trend .scatterlayer .point")).to_have_count(8)
    file = downloaded(page, "Download trend")

    expect(file.locator(".answer")).to_have_text(said)
    expect(file.locator("figure").first.locator("circle")).to_have_count(4)


def test_a_click_on_a_slice_narrows_the_comparison_to_it(workspace, url, page):
    workspace.ingest(write_jsonl("a.jsonl", weeks.records(2, noise=0)))
    page.goto(f"{url}/compare")
    table = page.locator("[class*=st-key-slices]").get_by_test_id("stDataFrame")
    expect(table.locator("td").first).to_be_attached()
    settle(page)

    table.hover(position={"x": 40, "y": 52})
    table.click(position={"x": 60, "y": 50}, delay=100)

    expect(page.get_by_text("Only transcripts where tier=basic count here.")).to_be_visible()
    expect(metric(page, "B less A")).to_have_text("-32 points")


def test_both_panes_open_at_the_first_difference(workspace, url, page):
    looks = [message for n in range(25) for message in used("look", {"n": n}, "ok")]
    for run, ending in (("a", used("pay", {}, "ok")), ("b", used("cancel", {}, "ok")), ("c", [])):
        messages = [
            user("Go."),
            *used("think", {"as": run}, ""),
            *looks,
            *ending,
            *(looks if ending else [agent("Bye.")]),
        ]
        add(workspace, {"task": "t", "score": 1, "messages": messages}, run=run)

    page.goto(f"{url}/compare?a=a&b=b&task=t")
    for side in range(2):
        expect(page.locator(".step.differs header > b").nth(side)).to_have_text("28 · Agent")
        expect(page.get_by_text("first difference").nth(side)).to_be_in_viewport()

    page.goto(f"{url}/compare?a=a&b=c&task=t")
    expect(page.locator(".steps").last.get_by_text("Bye.")).to_be_in_viewport()
