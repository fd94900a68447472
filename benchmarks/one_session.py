"""What one more trace costs, where a harness gives every trace the same session id."""

import json
import time
from datetime import timedelta
from itertools import count, islice
from pathlib import Path
from statistics import median

from stepmark_core.store import Store
from stepmark_ingest.live import deliveries

SIZES = (50, 5000, 20_000)
TIMED = 15
BATCH = 2500


def run(folder: Path):
    shared, apart = (
        [*_milliseconds(Store(folder / f"session-{time.time_ns()}.duckdb"), session)]
        for session in (lambda _: "everyone", str)
    )
    for size, own, baseline in zip(SIZES, shared, apart, strict=True):
        yield (
            f"One more trace in a session of {size:,}",
            f"{own:.0f} ms",
            f"no shared id: {baseline:.0f} ms",
            "flat",
        )


def _milliseconds(store, session):
    """Of processor time, from a request's body to its stored transcript."""
    spans, held = (_span(number, session(number)) for number in count(1)), 0
    for size in SIZES:
        while held < size:
            _receive(store, batch := [*islice(spans, min(BATCH, size - held))])
            held += len(batch)
        yield 1000 * median(_receive(store, [one]) for one in islice(spans, TIMED))
        held += TIMED
    assert store.column("SELECT count(*) FROM transcripts") == [held]


def _receive(store, spans):
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()
    started = time.process_time()
    arrived, _ = deliveries.read(body, is_json=True, is_compressed=False)
    deliveries.save(store, arrived, quiet=timedelta(minutes=5))
    deliveries.assemble(store, {})
    return time.process_time() - started


def _span(number, session):
    """Every call is sent the same worked example, as if it were history."""
    said = [
        ("user", "Where is order 0?"),
        ("assistant", "On its way."),
        ("user", f"Where is order {number}?"),
    ]
    attributes = {
        "session.id": session,
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": json.dumps([{"role": role, "content": words} for role, words in said]),
        "gen_ai.output.messages": json.dumps([{"role": "assistant", "content": f"Order {number} is here."}]),
    }
    return {
        "traceId": f"{number:032x}",
        "spanId": f"{number:016x}",
        "startTimeUnixNano": (1_790_000_000 + number) * 10**9,
        "endTimeUnixNano": (1_790_000_001 + number) * 10**9,
        "attributes": [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()],
    }
