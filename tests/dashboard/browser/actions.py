"""What a user does on the dashboard's pages."""

from urllib.parse import urlencode

from playwright.sync_api import expect


def visit(page, name):
    page.get_by_test_id("stTopNavLink").filter(has_text=name).click()


def settle(page):
    expect(page.get_by_test_id("stElementContainer").last).to_be_attached()
    expect(page.get_by_test_id("stApp")).to_have_attribute("data-test-script-state", "notRunning")
    expect(page.get_by_test_id("stException")).to_have_count(0)


def metric(page, label):
    return page.get_by_test_id("stMetric").filter(has_text=label).get_by_test_id("stMetricValue")


def on_screen(page):
    """The id of the transcript that a reviewer is looking at, once there is one."""
    shown = page.locator(".stepmark[data-transcript]:not([data-transcript=''])")
    return shown.get_attribute("data-transcript")


def saved(page):
    expect(page.locator(".stepmark")).to_have_attribute("data-unsaved", "0")


def review(page, url, name, **query):
    page.goto(f"{url}/review?{urlencode({'reviewer': name, **query})}")
    return on_screen(page)


def finished(page):
    expect(page.locator(".rest")).to_contain_text("This queue is finished")


def open_first_row(page):
    click_table(page, 30, 50)


def click_table(page, x, y, table=0):
    """A table is a canvas, which takes a click only once it has seen the pointer move over it."""
    settle(page)
    grid = page.get_by_test_id("stDataFrame").nth(table)
    expect(grid.locator("[role=gridcell]").first).to_be_attached()
    grid.hover(position={"x": x + 10, "y": y + 2})
    grid.click(position={"x": x, "y": y}, delay=100)
