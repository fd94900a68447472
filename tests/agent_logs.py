"""Small logs, as Claude Code, Codex and OpenTelemetry write them."""

import json

from builders import agent, used, user
from stepmark_core.store import Store

MODEL = "claude-sonnet-4-5"
COUNTS = (
    "transcripts",
    "steps",
    "tool_calls",
    "tool_results",
    "tool_errors_marked",
    "input_tokens",
    "passed",
)


def counts(workspace, *names):
    stats = workspace.stats()
    return [stats[name] for name in names or COUNTS]


def stored(workspace, source_id):
    (id_,) = Store(workspace.path).column(
        "SELECT transcript_id FROM transcripts WHERE source_id = $id", id=source_id
    )
    return workspace.transcript(id_)


def claude_turn(name, *, after=None, minute=0):
    """Four lines and three steps: a prompt, a failed call, and an answer. They use 300 input tokens."""

    def reply(number, block):
        usage = {"input_tokens": 100 * number, "output_tokens": 10}
        return {
            "id": f"msg_{name}{number}",
            "role": "assistant",
            "model": MODEL,
            "content": [block],
            "usage": usage,
        }

    call = {"type": "tool_use", "id": f"toolu_{name}", "name": "Bash", "input": {"command": f"make {name}"}}
    result = {
        "type": "tool_result",
        "tool_use_id": f"toolu_{name}",
        "content": f"No {name}",
        "is_error": True,
    }
    messages = [
        user(f"Build {name}."),
        reply(1, call),
        user([result]),
        reply(2, {"type": "text", "text": f"{name} failed."}),
    ]
    return [
        {
            "type": message["role"],
            "uuid": f"{name}{n}",
            "parentUuid": f"{name}{n - 1}" if n else after and f"{after}3",
        }
        | {"timestamp": f"2026-05-01T09:{minute:02}:0{n}Z", "message": message}
        for n, message in enumerate(messages)
    ]


def session(session_id, *lines, **fields):
    return [line | {"sessionId": session_id} | fields for line in lines]


def subagent(session_id, agent_id, *lines):
    return session(session_id, *lines, isSidechain=True, agentId=agent_id)


def queued(text, *, after):
    attachment = {"type": "queued_command", "commandMode": "prompt", "prompt": text}
    return {"type": "attachment", "uuid": "q", "parentUuid": after, "attachment": attachment}


def codex_line(kind, **payload):
    return {"type": kind, "payload": payload}


def codex_turn(name, running, **context):
    """Three steps and one failed call, which take the running total 100 tokens further."""
    tokens = {"total_token_usage": {"input_tokens": running}, "last_token_usage": {"input_tokens": 100}}
    return [
        codex_line("turn_context", model="gpt-5", **context),
        codex_line("response_item", type="message", **user(f"Build {name}.")),
        codex_line("response_item", type="function_call", call_id=name, name="sh", arguments=f'["{name}"]'),
        codex_line("response_item", type="function_call_output", call_id=name, output="Exit code: 2"),
        codex_line("response_item", type="message", **agent("It failed.")),
        codex_line("event_msg", type="token_count", info=tokens),
    ]


def exec_turn(text, running):
    return [
        {"type": "thread.started", "thread_id": "thread-1"},
        {"type": "item.completed", "item": {"id": "item_0", "type": "agent_message", "text": text}},
        {"type": "turn.completed", "usage": {"input_tokens": running, "output_tokens": running // 10}},
    ]


def span(number, operation, attributes, *, parent=None, trace="t", lasts=1, **fields):
    return {
        "trace_id": trace,
        "span_id": f"s{number}",
        "parent_span_id": parent and f"s{parent}",
        "start_time": 1_767_225_600 + number,
        "end_time": 1_767_225_600 + number + lasts,
        "attributes": {"gen_ai.operation.name": operation, **attributes},
        **fields,
    }


def chat(number, inputs, reply, **fields):
    said = {"gen_ai.input.messages": json.dumps(inputs), "gen_ai.output.messages": json.dumps([reply])}
    return span(number, "chat", said | {"gen_ai.usage.input_tokens": 10}, **fields)


def exchange(name):
    return [
        user(f"Find {name}."),
        *used("find", {"item": name}, f"Shelf {name}", call_id=name),
        agent(f"Found {name}."),
    ]


def traced_turn(name, first, *, history=(), **attributes):
    """A trace of four spans, from number `first`, with three steps, one call and 20 input tokens of its own."""
    asked, call, result, answer = exchange(name)
    tool = {
        "gen_ai.tool.name": "find",
        "gen_ai.tool.call.id": name,
        "gen_ai.tool.call.result": result["content"],
    }
    below = {"parent": first, "trace": f"trace-{name}"}
    return [
        chat(first + 1, [*history, asked], call, **below),
        span(first + 2, "execute_tool", tool, **below),
        chat(first + 3, [*history, asked, call, result], answer, **below),
        span(first, "turn", attributes, trace=f"trace-{name}", lasts=5),
    ]


def trajectory(*steps, **fields):
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": "s",
        "agent": {"name": "a"},
        "steps": steps,
        **fields,
    }


def harbor_result(trial, reward):
    return {"task_name": "build", "trial_name": trial, "verifier_result": {"rewards": {"reward": reward}}}
