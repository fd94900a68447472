from hypothesis import given, settings
from hypothesis import strategies as st

from stepmark_ingest.messages.conversation import Conversation, read_messages
from stepmark_ingest.messages.dialects import block_of

TEXTS = st.sampled_from(["", "ok", "Error: no", "<think>Hm.</think>So.", "[look] Result: x", '{"a": 1}', " "])
IDS = st.sampled_from(["", "a", "b"])
CALLS = st.fixed_dictionaries(
    {
        "id": IDS,
        "function": st.fixed_dictionaries({"name": st.sampled_from(["", "look"]), "arguments": TEXTS}),
    },
    optional={"type": st.just("function")},
)
MESSAGES = st.fixed_dictionaries(
    {"role": st.sampled_from(["system", "user", "assistant", "tool"])},
    optional={"content": st.none() | TEXTS, "tool_calls": st.lists(CALLS, max_size=2), "tool_call_id": IDS},
)


class Thorough(Conversation):
    def _common_message(self, value, position):
        return False


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(MESSAGES, max_size=5))
def test_the_short_way_reads_what_the_long_way_does(messages):
    quick, thorough = Conversation(), Thorough()

    read_messages(quick, messages)
    read_messages(thorough, messages)

    assert (quick.steps, quick.unread) == (thorough.steps, thorough.unread)


ODD = st.sampled_from([None, True, False, 0, 1, "", "a", {}, {"a": 1}, [{"text": "a"}]])
BLOCKS = st.fixed_dictionaries(
    {"type": st.just("tool_use")}, optional=dict.fromkeys(("id", "name", "input", "caller"), ODD)
) | st.fixed_dictionaries(
    {"type": st.just("tool_result")}, optional=dict.fromkeys(("tool_use_id", "content", "is_error"), ODD)
)


@settings(max_examples=500, deadline=None, derandomize=True)
@given(BLOCKS)
def test_anthropics_blocks_are_read_as_with_a_field_of_another_dialect(block):
    assert block_of(block) == block_of(block | {"status": None})
