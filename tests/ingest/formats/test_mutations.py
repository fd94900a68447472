"""No damage to a fixture may end in a traceback or a half-stored transcript."""

import json
import os
import random
from pathlib import Path

import pytest

from builders import FIXTURES
from stepmark_core.store import Store
from stepmark_ingest import formats

MUTANTS = int(os.environ.get("MUTANTS", "150"))
ODD = [
    *(
        None,
        True,
        0,
        -1,
        2**70,
        1e300,
        float("nan"),
        "",
        "x",
        "\ud800\x00",
        "{",
        "[1]",
        '{"a": []}',
        "9" * 5000,
    ),
    *(
        [],
        [None],
        [[]],
        ["x"],
        [{}],
        {},
        {"a": 1},
        {"type": []},
        "0001-01-01T00:00:00+23:00",
        "9999-12-31T23:59:59Z",
    ),
]


def records_of(data):
    try:
        return [json.loads(data)]
    except ValueError:
        return [json.loads(line) for line in data.splitlines() if line.strip()]


def places(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def mutate(data, rng):
    if data.startswith(b"PK") or rng.random() < 0.15:
        at = rng.randrange(len(data))
        return data[:at] + rng.choice(
            [b"", rng.randbytes(2) + data[at + 2 :], data[at + rng.randrange(80) :]]
        )
    records = records_of(data)
    for _ in range(rng.choice([1, 1, 2, 6])):
        if spots := list(places(records)):
            (holder, key), (other, other_key) = rng.choice(spots), rng.choice(spots)
            holder[key] = json.loads(json.dumps(rng.choice([*ODD, *[other[other_key]] * 6])))
            if rng.random() < 0.15:
                del holder[key]
    return "\n".join(map(json.dumps, records)).encode()


@pytest.mark.parametrize("format", formats.available())
def test_each_format_s_fixtures_are_recognised(workspace, format):
    result = workspace.ingest(FIXTURES / format)

    assert result.added and not result.errors
    assert {file.format for file in result.files if file.transcripts} == {format}


@pytest.mark.parametrize("format", formats.available())
def test_no_mutation_ends_in_a_traceback_or_half_a_transcript(workspace, format):
    rng = random.Random(format)
    fixtures = sorted(path for path in (FIXTURES / format).rglob("*") if path.is_file())
    for number in range(MUTANTS):
        fixture = rng.choice(fixtures)
        Path(f"mutants/{number}").mkdir(parents=True)
        Path(f"mutants/{number}/{fixture.name}").write_bytes(mutate(fixture.read_bytes(), rng))

    results = [workspace.ingest("mutants"), workspace.ingest("mutants", format=format, run="forced")]

    assert [
        f.problem for result in results for f in result.files if "reader failed" in (f.problem or "")
    ] == []
    store = Store(workspace.path)
    assert not store.cells(
        """
        FROM transcripts t
        WHERE steps + inherited_steps = 0
            OR steps + inherited_steps <> (SELECT count(*) FROM steps s WHERE s.transcript_id = t.transcript_id)
            OR tool_calls <> (SELECT count(*) FROM tool_calls WHERE transcript_id = t.transcript_id AND NOT inherited)
        """
    )
    assert not store.cells("SELECT transcript_id FROM transcripts GROUP BY ALL HAVING count(*) > 1")
    assert workspace.grade("checks").unscored == 0
