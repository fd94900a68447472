"""Weekly runs of one agent on one set of tasks, in which the gold tier improves while the basic tier decays."""

import json
import random
from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 5, 9, tzinfo=UTC)
RATES = {"gold": (0.40, 1.00), "basic": (0.48, 0.16)}
"""Each tier's pass rate in the first week and in the last."""
TOOLS = ("refund", "rebook", "cancel")


def records(weeks=10, tasks=50, trials=1, *, noise=10, seed=0):
    """Native records. Each has a `tier`, `noise` fields that mean nothing, an id, free text and a copy of its score."""
    rng = random.Random(seed)
    fields = [
        {f"noise_{n}": rng.choice("abc") if n % 2 else round(rng.random() * 500, 1) for n in range(noise)}
        for _ in range(tasks)
    ]
    for week in range(weeks):
        for tier, (first, last) in RATES.items():
            own = [(task, trial) for task in range(tier == "basic", tasks, 2) for trial in range(trials)]
            rate = first + (last - first) * week / max(weeks - 1, 1)
            passing = set(rng.sample(own, round(rate * len(own))))
            for task, trial in own:
                passed = (task, trial) in passing
                metadata = fields[task] | {
                    "tier": tier,
                    "ticket": f"T-{task * 7919 % 100_000}",
                    "request": f"The customer with order {task} wrote in and would like it put right today.",
                    "status": "solved" if passed else "unsolved",
                }
                yield _record(rng, week, task, trial, passed, metadata)


def _record(rng, week, task, trial, passed, metadata):
    tool, time = TOOLS[task % 3], START + timedelta(weeks=week, minutes=task)
    made = {"order": task if passed else task + 1}
    calls = [
        ("think", {"thought": f"Let me see, {rng.random():.6f}."}, ""),
        ("look_up", {"order": task}, "found"),
    ]
    if passed or metadata["tier"] == "basic":
        calls.append((tool, made, "ok"))
    if rng.random() < 0.1:
        calls.insert(1, ("look_up", {"order": "?"}, "Error: no such order"))
    messages = [{"role": "user", "content": metadata["request"], "timestamp": time.isoformat()}]
    for number, (name, arguments, result) in enumerate(calls):
        call = {"id": f"c{number}", "function": {"name": name, "arguments": json.dumps(arguments)}}
        messages += [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": f"c{number}", "content": result},
        ]
    return {
        "id": f"w{week + 1}-{task}-{trial}",
        "run": f"week-{week + 1}",
        "task": f"order-{task}",
        "trial": trial,
        "model": "gpt-4o",
        "score": int(passed),
        "usage": {
            "input_tokens": rng.randint(4000, 6000) + 20 * week,
            "output_tokens": rng.randint(200, 400),
        },
        "reference": {"expected_calls": [{"name": tool, "arguments": {"order": task}}]},
        "metadata": metadata,
        "messages": [*messages, {"role": "assistant", "content": "Done."}],
    }
