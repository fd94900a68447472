import re
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from browser.actions import metric, settle
from builders import add, needs_git, refund


def open_first_task(page):
    """A table is a canvas, which takes a click only once it has seen the pointer move over it."""
    expect(page.get_by_role("link", name="Label pairs blind")).to_be_attached()
    settle(page)
    tasks = page.locator(".st-key-tasks").get_by_test_id("stDataFrame")
    expect(tasks.locator("td").first).to_be_attached()
    tasks.hover(position={"x": 40, "y": 52})
    tasks.click(position={"x": 60, "y": 50}, delay=100)


def test_the_demos_agents_are_compared_and_a_task_opens_side_by_side(samples, url, page):
    expected = samples.compare("careful", "hasty")
    page.goto(f"{url}/compare")

    expect(page.get_by_text(expected.finding)).to_be_visible()
    expect(metric(page, "B less A")).to_have_text(f"{expected.difference.value * 100:+.0f} points")
    open_first_task(page)

    expect(page.get_by_role("strong").filter(has_text=expected.broke[0])).to_be_visible()
    expect(page.locator(".attempt > header > .badge")).to_have_text(["✓ pass", "✕ fail"])
    expect(page.get_by_text("first difference").first).to_be_in_viewport()
    page.reload()
    expect(page.locator(".attempt")).to_have_count(2)
    page.get_by_role("button", name="All tasks").click()
    expect(page.get_by_text(expected.finding)).to_be_visible()


def test_a_task_opens_at_the_attempt_that_broke_and_the_filter_outlasts_it(workspace, url, page):
    for run, scores in (("first", (1, 0, 1, 1)), ("second", (1, 1, 0, 0))):
        trials = (refund(f"t{n}", task="refund", trial=n, score=one) for n, one in enumerate(scores, 1))
        add(workspace, *trials, run=run)
    address = f"{url}/compare?only=Broke"
    page.goto(address)

    open_first_task(page)
    expect(page.locator(".attempt > header > .badge")).to_have_text(["✓ pass", "✕ fail"])
    page.get_by_role("combobox", name="Attempt").click()
    page.get_by_role("option", name="Attempt 1").click()
    expect(page.locator(".attempt > header > .badge")).to_have_text(["✓ pass", "✓ pass"])
    page.get_by_role("button", name="All tasks").click()

    expect(page.get_by_text("1 task. Click one")).to_be_visible()
    expect(page).to_have_url(re.compile(r"only=Broke&a=first&b=second$"))


def test_names_stay_text(workspace, url, page):
    name = "![x](/x.png) <b>é</b> **$1$**"
    for run, result in (("first", "ok"), ("second", "no")):
        add(workspace, refund(run, result, task=name, score=1), run=run)
    workspace.rename_run("first", name)

    page.goto(f"{url}/compare")
    expect(page.get_by_text(f"No detectable difference between {name} and second")).to_be_visible()
    open_first_task(page)

    expect(page.locator(".attempt > header > b").first).to_have_text(f"A · {name}")
    expect(page.get_by_text("Same actions")).to_have_count(2)
    expect(page.locator("img[src*='x.png']")).to_have_count(0)


@needs_git
def test_a_race_opens_with_its_patches_and_checks(workspace, url, page):
    for arguments in (["init"], ["commit", "--allow-empty", "-m", "Start"]):
        subprocess.run(["git", "-c", "user.name=T", "-c", "user.email=t@example.com", *arguments], check=True)
    Path("task.md").write_text("Say yes.")
    agents = {word: f"echo {word} | tee said" for word in ("no", "yes")}
    result = workspace.race(".", "task.md", agents=agents, checks="grep yes said")

    page.goto(f"{url}/compare?a=race-1/no&b=race-1/yes&task={result.task}")

    expect(page.locator(".attempt .added:not(:has-text('+++'))")).to_have_text(["+no", "+yes"])
    page.get_by_text("Verdicts and labels").first.click()
    expect(page.get_by_text("`grep yes said` exited with code 1.")).to_be_visible()
