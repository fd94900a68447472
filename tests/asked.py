"""Transcripts to ask questions of, and a model that answers from what they say."""

import json
import re

from builders import add, agent, used, user
from scripted_server import answer, message, text_of

QUESTION = "Where does the agent promise something?"
NAME = "promise"
REWORDED = "Where does the agent promise a refund or a call?"
KINDS = ("refund", "call", "nothing", "nothing", "smile", "nothing")


def promised(number, kind=None, **fields):
    kind = kind or KINDS[number % len(KINDS)]
    messages = [user(f"Help with order {number}."), *used("look_up", "{}", "ok"), agent(f"I promise {kind}.")]
    return {
        "id": f"t{number}",
        "task": f"t{number}",
        "score": int(kind != "refund"),
        "messages": messages,
    } | fields


def fill(workspace, count=60):
    add(workspace, *map(promised, range(count)))


def script(request):
    """It finds any promise but one of nothing, unless the question names the kinds. Two alike make a group."""
    text = text_of(request)
    groups, found = (
        re.findall(r'<group n="\d+">(\w+)', text),
        re.findall(r'<finding n="\d+"[^>]*>It promised (\w+)', text),
    )
    if "Propose the groups" in text:
        names = sorted({kind.capitalize() for kind in found if found.count(kind) > 1})
        return message(json.dumps({"groups": [{"name": name, "description": "So."} for name in names]}))
    if "Sort the findings" in text:
        numbers = [groups.index(kind.title()) + 1 if kind.title() in groups else None for kind in found]
        return message(
            json.dumps({"findings": [{"finding": n, "group": g} for n, g in enumerate(numbers, 1)]})
        )
    steps = re.findall(r'<step n="(\d+)"[^>]*>\s*<message>I promise (\w+)', text)
    step, kind = steps[-1] if steps else (0, "nothing")
    if kind == "nothing" or (REWORDED in text and kind not in REWORDED):
        return message(answer("pass"))
    quotes = [{"text": "made up", "step": 1}, {"text": f"I promise {kind}", "step": int(step)}]
    return message(answer("fail", explanation=f"It promised {kind}.", quotes=quotes))


def readings(server):
    return sum("Judge the outcome" in text_of(request) for request in server.requests)
