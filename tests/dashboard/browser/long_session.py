"""A long Claude Code session whose steps differ widely in height, with a sub-agent that starts another."""

import json

from builders import write_jsonl

TOKENS = {"input_tokens": 100_000, "output_tokens": 0}


def thread(session, agent, calls):
    """Step 1 is the request, and each call is a step. A call is its tool, its result and perhaps its sub-agent."""
    base = {"sessionId": session, **({"isSidechain": True, "agentId": agent} if agent else {})}
    name = f"{session}-{agent or 'main'}"
    yield base | {"type": "user", "uuid": name, "message": {"role": "user", "content": f"Work on {name}."}}
    for step, (tool, result, *started) in enumerate(calls, 2):
        id_ = f"{name}-{step}"
        words = {"type": "text", "text": f"At {id_}.\n" + "More thought.\n" * (step * 7 % 23)}
        call = {"type": "tool_use", "id": id_, "name": tool, "input": {"command": f'find -name "*.{step}"'}}
        reply = {"id": id_, "model": "claude-sonnet-4-5", "content": [words, call], "usage": TOKENS}
        yield base | {"type": "assistant", "uuid": id_, "message": reply}
        block = {
            "type": "tool_result",
            "tool_use_id": id_,
            "content": result,
            "is_error": "refused" in result,
        }
        link = {"toolUseResult": {"agentId": started[0]}} if started else {}
        yield base | link | {"type": "user", "uuid": f"{id_}-result", "message": {"content": [block]}}


def calls(count, **special):
    return [special.get(f"at{step}", ("Bash", "line\n" * (step * 11 % 40))) for step in range(2, count + 1)]


def ingest(workspace, session="s", steps=120):
    """`needle` occurs 7 times in 4 steps. Deploy fails only in step 25 of the inner sub-agent."""
    folded = "line\n" * 300 + "needle needle\n" + "line\n" * 300 + "last NEEDLE"
    shell = json.dumps({"output": "first line\nsecond needle\n", "metadata": {"took": 0.30000000000000004}})
    main = calls(
        steps,
        at9=("Deploy", "fine"),
        at20=("Bash", "Error: refused to list\n" + "trace\n" * 150),
        at31=("Bash", folded),
        at60=("Task", "Done.", "outer"),
        at110=("Bash", shell),
    )
    outer = calls(30, at12=("Bash", "a needle"), at22=("Task", "Done.", "inner"))
    inner = calls(30, at25=("Deploy", "Error: refused to deploy"), at28=("Bash", "needle, needle"))
    threads = ((None, main), ("outer", outer), ("inner", inner))
    lines = [line for agent, made in threads for line in thread(session, agent, made)]
    assert not workspace.ingest(write_jsonl(f"{session}.jsonl", lines), run="long").errors
    return workspace.transcripts().set_index("source_id").loc[session]
