"""The one way in which the tests, the benchmarks and CI find and start Chromium."""

import os
import shutil

# The shell comes first: it builds no window around a page, which halves the work of opening one.
NAMES = ["chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"]
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    # Playwright's own way of refusing requests turns the cache off, which slows every page.
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


def find():
    for name in (os.environ.get("CHROMIUM", ""), *NAMES):
        if path := shutil.which(name):
            return path
    raise FileNotFoundError("needs Chromium on PATH, or named in $CHROMIUM")


def launch(playwright, *flags):
    return playwright.chromium.launch(executable_path=find(), args=[*FLAGS, *flags])
