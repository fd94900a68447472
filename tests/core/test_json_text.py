import json

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stepmark_core.text import MAX_NESTING, dumps, loads

SCALARS = st.text() | st.integers() | st.booleans() | st.floats() | st.none()


@settings(max_examples=500, deadline=None, derandomize=True)
@given(st.dictionaries(st.text() | st.integers() | st.booleans(), SCALARS, max_size=3))
@example({"every": "".join(map(chr, range(0x3000))), "like JSON": '{"a":1,"b":[]}'})
@example({"half a character": "\ud83d"})
@example({"large": 1e16, "long": 10**30})
def test_arguments_are_written_as_json_dumps_does_since_hashes_are_made_of_them(value):
    assert dumps(value) == json.dumps(value, ensure_ascii=False)


@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a": ', "}")])
def test_json_is_read_to_the_nesting_limit_and_no_further(opening, closing):
    deepest = opening * MAX_NESTING + '"text"' + closing * MAX_NESTING

    assert loads(deepest) == json.loads(deepest)
    with pytest.raises(ValueError, match="nested more than"):
        loads(deepest.replace('"text"', "[]"))
