"""Runs whose reference lists the expected calls."""

from builders import add, agent, built_once, used, user

WANTED = {"expected_calls": [{"name": "ship", "arguments": {"order": 7, "items": ["a", "b"]}}]}


def shipping(name, score, *calls, reference=WANTED, **fields):
    """Each call is its tool, its arguments and perhaps its result. Every run first looks something different up."""
    made = [
        message for tool, arguments, *result in calls for message in used(tool, arguments, (*result, "ok")[0])
    ]
    messages = [user("Ship order 7."), *used("look", {"for": name}, "ok"), *made, agent("Bye.")]
    return {"id": name, "score": score, "reference": reference, "messages": messages, **fields}


RIGHT = "ship", {"order": 7.0, "items": ["b", "a"], "note": "extra"}


@built_once
def add_shipped(workspace):
    add(
        workspace,
        *(shipping(f"pass{n}", 1, RIGHT) for n in range(4)),
        shipping("wrong", 0, ("ship", {"order": 8, "items": ["a", "b"]})),
        shipping("wrong2", 0, ("ship", {"order": 9, "items": ["a", "b"]})),
        shipping("missing", 0),
        shipping("declined", 0, (*RIGHT, "Error: no stock")),
        shipping("extra", 0, ("cancel", {"order": 1}), RIGHT),
        shipping("mystery", 0, RIGHT),
    )
