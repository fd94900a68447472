import json
from functools import partial

import pytest
from ingested import ingested

from builders import FIXTURES, write_jsonl

read = partial(ingested, format="otlp")
FILE = FIXTURES / "otlp" / "collector.jsonl"


def test_history_sent_again_appears_once(workspace):
    (run,) = read(workspace, FILE)

    assert [step.text for step in run.steps] == ["You run a shop.", "Any bolts?", "", "I could not check."]
    assert (run.steps[2].reasoning, run.steps[2].raw) == ("Check the stock.", ())


def test_usage_repeated_up_the_tree_counts_once(workspace):
    (run,) = read(workspace, FILE)

    assert (run.usage.input_tokens, run.usage.output_tokens) == (250, 18)


def test_a_result_has_the_text_that_the_model_saw_and_the_status_of_its_span(workspace):
    (run,) = read(workspace, FILE)

    assert [(call.result.text, call.result.error) for _, call in run.calls()] == [("No answer.", "marked")]
    assert run.ended is None


@pytest.mark.parametrize(
    "spelling",
    [
        {"resourceSpans": "batches", "scopeSpans": "instrumentationLibrarySpans"},
        {
            "Spans": "_spans",
            "parentSpanId": "parent_span_id",
            "spanId": "span_id",
            "traceId": "trace_id",
            "TimeUnixNano": "_time_unix_nano",
            "Value": "_value",
        },
        {"ab" * 16: "q6urq6urq6urq6urq6urqw=="},
    ],
    ids=["tempo", "snake case", "base64 ids"],
)
def test_other_spellings_read_alike(workspace, spelling):
    text = FILE.read_text()
    for old, new in spelling.items():
        text = text.replace(old, new)

    (run,) = read(workspace, write_jsonl("a.jsonl", map(json.loads, text.splitlines())))

    assert (run.source_id, len(run.steps), run.usage.input_tokens) == ("ab" * 16, 4, 250)
