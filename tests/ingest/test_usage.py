import pytest

from agent_logs import MODEL, counts, span, trajectory
from builders import add, agent, settings, write_jsonl
from stepmark.formats import Usage

HOUR = {"input_tokens": 0, "output_tokens": 0, "cache_creation_input_tokens": 3000} | {
    "cache_creation": {"ephemeral_5m_input_tokens": 1000, "ephemeral_1h_input_tokens": 2000}
}


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        (
            {
                "promptTokenCount": 20,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 3,
                "totalTokenCount": 28,
            },
            (20, 8),
        ),
        (
            {
                "promptTokenCount": 20,
                "candidatesTokenCount": 5,
                "thoughtsTokenCount": 3,
                "totalTokenCount": 25,
            },
            (20, 5),
        ),
        ({"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 65}, (20, 45)),
        ({"inputTokens": 5, "outputTokens": 5, "cacheReadInputTokens": 90, "totalTokens": 100}, (95, 5, 90)),
        ({"inputTokens": 95, "outputTokens": 5, "cachedInputTokens": 90, "totalTokens": 100}, (95, 5, 90)),
        ({"input_tokens": 95, "output_tokens": 5, "input_token_details": {"cache_read": 90}}, (95, 5, 90)),
        ({"prompt_tokens": 95, "completion_tokens": 5, "prompt_cache_hit_tokens": 90}, (95, 5, 90)),
    ],
)
def test_input_holds_the_cache_and_output_the_reasoning_in_every_spelling(workspace, usage, expected):
    (transcript,) = add(workspace, {"messages": [agent("Hi", usage=usage)]})

    assert transcript.usage == Usage(*expected)


@pytest.mark.parametrize(
    "attributes",
    [
        {
            "gen_ai.usage.input_tokens": 100,
            "gen_ai.usage.output_tokens": 9,
            "gen_ai.usage.cache_read.input_tokens": 60,
            "gen_ai.usage.cache_write.input_tokens": 30,
        },
        {
            "gen_ai.usage.prompt_tokens": 10,
            "gen_ai.usage.completion_tokens": 9,
            "gen_ai.usage.cache_read_tokens": 60,
            "gen_ai.usage.details.cache_write_tokens": 30,
        },
        {
            "llm.token_count.prompt": 100,
            "llm.token_count.completion": 4,
            "llm.token_count.total": 109,
            "llm.token_count.prompt_details.cache_read": 60,
            "llm.token_count.prompt_details.cache_write": 30,
        },
        {
            "ai.usage.inputTokens": 100,
            "ai.usage.outputTokens": 9,
            "ai.usage.cachedInputTokens": 60,
            "ai.usage.inputTokenDetails.cacheWriteTokens": 30,
        },
    ],
)
def test_a_span_s_counts_are_read_in_every_spelling(workspace, attributes):
    workspace.ingest(write_jsonl("a.jsonl", [span(1, "chat", attributes)]))

    assert workspace.sql("SELECT COLUMNS('_tokens$') FROM transcripts").to_numpy().tolist() == [
        [100, 9, 60, 30]
    ]


def test_a_cache_write_for_an_hour_costs_twice_the_input_price(workspace):
    add(
        workspace,
        *({"id": model, "messages": [agent("Hi", usage=HOUR, model=model)]} for model in (MODEL, "mine")),
    )
    settings("[prices.mine]\ninput = 3\noutput = 15\n")

    workspace.ingest("run.jsonl")

    assert list(workspace.transcripts()["cost_usd"]) == pytest.approx([1000 * 3.75e-6 + 2000 * 6e-6] * 2)


def test_an_advisor_s_tokens_are_added_at_its_own_price(workspace):
    own = {"input_tokens": 1000, "output_tokens": 100}
    advice = {
        "type": "advisor_message",
        "model": "claude-opus-4-5",
        "input_tokens": 2000,
        "output_tokens": 200,
    }

    add(
        workspace,
        {
            "messages": [
                agent("Hi", model=MODEL, usage=own | {"iterations": [own | {"type": "message"}, advice]})
            ]
        },
    )

    cost = (1000 * 3 + 100 * 15 + 2000 * 5 + 200 * 25) / 1e6
    assert counts(workspace, "input_tokens", "output_tokens", "cost_usd") == pytest.approx([3000, 300, cost])


@pytest.mark.parametrize(
    ("model", "cost"),
    [
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.0033),
        ("bedrock/global.anthropic.claude-sonnet-4-5-20250929-v1:0", 0.003),
        ("amazon.nova-pro-v1:0", 0.0008),
    ],
)
def test_bedrock_s_model_ids_have_prices(workspace, model, cost):
    (transcript,) = add(workspace, {"model": model, "messages": [agent("Hi", usage={"input_tokens": 1000})]})

    assert transcript.cost_usd == pytest.approx(cost)


def generation(details):
    observation = {"id": "o", "type": "GENERATION", "startTime": "2026-01-01T00:00:00Z", "model": MODEL}
    return {"id": "t", "observations": [observation | {"output": "Hi", "usageDetails": details}]}


@pytest.mark.parametrize(
    "record",
    [
        *(
            {"model": MODEL, "messages": [agent("Hi", usage=usage)]}
            for usage in (
                {
                    "inputTokens": 0,
                    "cacheWriteInputTokens": 2000,
                    "cacheDetails": [{"ttl": "1h", "inputTokens": 2000}],
                },
                {
                    "input_tokens": 2000,
                    "input_token_details": {"cache_creation": 0, "ephemeral_1h_input_tokens": 2000},
                },
            )
        ),
        generation({"input": 0, "output": 0, "input_cache_creation_1h": 2000, "total": 2000}),
        trajectory(
            {"source": "agent", "message": "Hi", "model_name": MODEL}
            | {"metrics": {"prompt_tokens": 2000, "extra": HOUR | {"cache_creation_input_tokens": 2000}}}
        ),
    ],
    ids=["Bedrock", "LangChain", "Langfuse", "Harbor"],
)
def test_a_cache_write_for_an_hour_is_found_in_every_spelling(workspace, record):
    workspace.ingest(write_jsonl("a.jsonl", [record]))

    assert counts(workspace, "input_tokens", "cost_usd") == [2000, pytest.approx(0.012)]


@pytest.mark.parametrize(
    ("details", "expected"),
    [
        ({"input": 20, "output": 100, "thoughts_token_count": 500, "total": 620}, [20, 600, None]),
        ({"input": 20, "output": 100, "total": 620}, [20, 600, None]),
        ({"input": 20, "input_audio_tokens": 50, "output": 100, "total": 170}, [70, 100, None]),
        (
            {"prompt_tokens": 100, "completion_tokens": 9, "prompt_tokens_details": {"cached_tokens": 90}},
            [100, 9, 90],
        ),
    ],
)
def test_every_share_of_a_langfuse_generation_is_counted(workspace, details, expected):
    workspace.ingest(write_jsonl("a.jsonl", [generation(details)]))

    assert counts(workspace, "input_tokens", "output_tokens", "cache_read_tokens") == expected


def test_a_langchain_message_s_tokens_are_read_from_its_response_metadata(workspace):
    reply = {"type": "ai", "content": "Hi", "response_metadata": {"token_usage": {"prompt_tokens": 10}}}

    assert add(workspace, {"messages": [reply]})[0].usage.input_tokens == 10
