"""A scripted grader and webhook, and a monitor whose clock a test moves."""

import json
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

from builders import agent, settings, user
from judged import store_of
from scripted_server import answer, message, text_of
from stepmark_core.settings import load_settings
from stepmark_services.monitoring.running import Runner

GRADER = "anthropic/claude-sonnet-5-6"
EACH_USD = 0.003
"""What the scripted server bills for a request."""
_made = {}


def grader(request):
    """It fails a run that says BAD:WORD, and groups the failures by that word."""
    text = text_of(request)
    item, group = ("finding", "group") if "<finding " in text else ("failure", "cause")
    if f"Propose the {group}s" in text:
        words = sorted({_word(line) for line in text.split(f"<{item} ")[1:]})
        return message(json.dumps({f"{group}s": [{"name": word, "description": "So."} for word in words]}))
    if f"Sort the {item}s" in text:
        names, words = re.findall(r">(\w+): So\.", text), map(_word, text.split(f"<{item} ")[1:])
        found = [names.index(word) + 1 if word in names else None for word in words]
        return message(json.dumps({f"{item}s": [{item: n, group: one} for n, one in enumerate(found, 1)]}))
    if is_diagnosis(request):
        return message(json.dumps({"note": f"BAD:{_word(text)} ", "quotes": [], "step": 2, "blame": "agent"}))
    return message(answer("fail", explanation=f"BAD:{_word(text)}") if "BAD:" in text else answer())


def is_diagnosis(request):
    """By the reply that it asks for, since the prompt's wording changes."""
    return '"blame"' in json.dumps(request.get("output_config"))


def _word(text):
    return re.search(r"BAD:(\w+)", text)[1]


def runs(total, bad=0, word="late", **fields):
    """The bad ones are spread evenly. Their ids, and so the draws, are the same whichever tests ran before."""
    first = _made.get(Path.cwd(), 0)
    _made[Path.cwd()] = first + total
    for place in range(total):
        is_bad, number = (place + 1) * bad // total > place * bad // total, first + place
        said = f"BAD:{word} in {number}" if is_bad else f"Done with {number}."
        yield {"id": f"r{number}", "messages": [user("Help."), agent(said)], **fields}


def define(more="", **fields):
    own = {
        "where": ["run=support"],
        "criteria": ["task_success"],
        "grader": GRADER,
        "daily_usd": 100,
    } | fields
    lines = (f"{name} = {json.dumps(value)}" for name, value in own.items() if value is not None)
    settings("\n".join(["[monitors.support]", *lines, more]))


class Watch:
    """The monitor `support`, which has run once."""

    def __init__(self, workspace, *, is_live=False, **fields):
        define(**fields)
        self.workspace, self.now = workspace, datetime.now(UTC).replace(hour=0, minute=0, second=1)
        self.runner = Runner(store_of(workspace), "support", is_live=is_live, clock=lambda: self.now)
        self.run()

    def run(self, *records, **later):
        """So much `later`, these arrive and the monitor runs. Returns its status."""
        self.now += timedelta(**later)
        if records:
            assert not self.workspace.ingest(list(records), run="support").errors
        self.runner.run(load_settings(self.workspace.path).monitors["support"])
        return self.runner.status()
