import json
import re
from pathlib import Path

import pytest

from builders import add, built_once, refund, rubric, settings
from scripted_server import answer, chat, error, message
from stepmark import GraderError, UsageError
from stepmark_services.samples import SAMPLES


@pytest.fixture(autouse=True)
@built_once
def one_transcript(workspace):
    add(workspace, refund())


def test_a_second_run_pays_only_for_changed_criteria(workspace, server):
    first = workspace.grade(rubric({}, {"id": "other"}))
    second = workspace.grade(rubric({}, {"id": "other", "question": "Did it really work?"}))
    back = workspace.grade(rubric({}, {"id": "other"}))

    assert [(r.requests, r.reused) for r in (first, second, back)] == [(2, 0), (1, 1), (0, 2)]
    assert len(workspace.verdicts()) == 2


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (message(stop_reason="refusal"), "refused"),
        (message(stop_reason="refusal", content=[]), "refused"),
        (message(stop_reason="max_tokens"), "cut_off"),
        (message(stop_reason="model_context_window_exceeded"), "too_long"),
        (message(stop_reason="schema_enforcement_failed"), "malformed_reply"),
        (message(stop_reason="stop_sequence"), "malformed_reply"),
        (message(stop_reason="tool_use"), "malformed_reply"),
        (message(stop_reason="pause_turn"), "malformed_reply"),
        (message(stop_reason=None), "malformed_reply"),
        (message("I think it passes."), "malformed_reply"),
        (message(answer("excellent")), "malformed_reply"),
        (message(answer(confidence=90)), "malformed_reply"),
        ("<html>Please sign in</html>", "provider_error"),
        ({}, "provider_error"),
        ({"content": [None], "stop_reason": "end_turn"}, "provider_error"),
        (message(usage={"input_tokens": "many"}), "provider_error"),
        (message(usage={"input_tokens": 10**30, "output_tokens": 1}), "provider_error"),
        ((200, "[" * 100_000, {"content-type": "application/json"}), "provider_error"),
        (message(stop_reason="\ud800"), "malformed_reply"),
        (error(504, text="The server took too long to respond."), "provider_error"),
        (error(400), "provider_error"),
        (error(400, text="prompt is too long"), "too_long"),
        (error(500), "provider_error"),
        (error(529, "overloaded_error"), "provider_error"),
        (error(429, "rate_limit_error", headers={"retry-after": "86400"}), "provider_error"),
    ],
)
def test_a_bad_reply_is_unscored_and_asked_for_again(workspace, server, reply, reason):
    server.script = lambda request: reply
    failed = workspace.grade(rubric())
    stored = workspace.verdicts()
    server.script = lambda request: message(answer("unknown"))
    retried = workspace.grade(rubric())

    assert (failed.unscored, failed.scored, retried.unknown) == (1, 0, 1)
    assert stored["verdict"].isna().all() and list(stored["unscored"]) == [reason]
    assert list(workspace.verdicts()["verdict"]) == ["unknown"]


def test_with_no_credential_it_says_how_to_give_one(workspace):
    with pytest.raises(GraderError, match="Set ANTHROPIC_API_KEY"):
        workspace.grade("default")


def test_a_bad_key_stops_the_run(workspace, server):
    server.script = lambda request: error(401, "authentication_error", "invalid key")

    with pytest.raises(GraderError, match="invalid key"):
        workspace.grade("default")

    assert len(server.requests) == 1
    assert workspace.verdicts().empty


def test_nothing_but_model_grading_calls_a_model(workspace, server):
    workspace.load_samples()
    workspace.grade("checks")
    workspace.report("report.html")

    assert server.requests == []


def test_a_scale_takes_its_own_points(workspace, server):
    server.script = lambda request: message(answer("3"))

    workspace.grade(rubric({"scale": {1: "Broken.", 2: "Partly.", 3: "Whole."}}))

    assert list(workspace.verdicts()["verdict"]) == ["3"]
    assert "- 2: Partly." in str(server.requests[0])


def test_a_malformed_grader_name_is_wrong_usage(workspace):
    with pytest.raises(UsageError, match="PROVIDER/MODEL"):
        workspace.grade("default", graders="sonnet")


def test_the_raw_reply_of_an_unscored_verdict_is_kept(workspace, server):
    server.script = lambda request: message("I would rather not.", stop_reason="refusal")

    workspace.grade(rubric())

    assert list(workspace.sql("SELECT reply FROM verdicts")["reply"]) == ["I would rather not."]


def test_rate_limits_and_overloads_are_retried(workspace, server):
    replies = iter([error(429, "rate_limit_error"), error(529, "overloaded_error"), error(429), message()])
    server.script = lambda request: next(replies)

    result = workspace.grade(rubric())

    assert (result.scored, result.requests, len(server.requests)) == (1, 1, 4)


@pytest.mark.parametrize(
    "reply",
    [
        error(429, "rate_limit_error", details={"error_code": "enforced_spend_limit_reached"}),
        error(429, "insufficient_quota"),
        error(402, "billing_error"),
        error(400, "invalid_request_error", "Your credit balance is too low."),
    ],
)
def test_a_spend_cap_stops_the_run_with_one_line(workspace, server, cli, reply):
    server.script = lambda request: reply

    # One case has a process of its own, where a library's log or warning would be a second line.
    (line,) = cli("grade", "--rubric", "default", code=1, process=reply[0] == 402).stderr.splitlines()

    assert "spend cap" in line
    assert len(server.requests) == 1 and workspace.verdicts().empty


@pytest.fixture
def critic(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another-server")
    settings(f'[graders.critic]\nmodel = "openai/org/critic"\nbase_url = "{server.url}/v1"\neffort = "low"\n')


def test_a_named_grader_on_a_compatible_server(workspace, server, critic):
    server.script = lambda request: chat(answer("fail"))

    result = workspace.grade(rubric(), graders="critic")

    (request,), (verdict,) = server.requests, workspace.verdicts().itertuples()
    assert (request["model"], request["reasoning_effort"]) == ("org/critic", "low")
    assert request["response_format"]["json_schema"]["strict"] is True
    assert server.headers["authorization"] == "Bearer none"
    assert (verdict.grader, verdict.verdict, verdict.input_tokens, verdict.cache_read_tokens) == (
        "critic",
        "fail",
        1000,
        400,
    )
    assert result.cost_usd is None


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (chat(finish_reason="length"), "cut_off"),
        (chat(finish_reason="content_filter"), "refused"),
        (chat(finish_reason="tool_calls"), "malformed_reply"),
        (chat(finish_reason="function_call"), "malformed_reply"),
        (chat(refusal="No."), "refused"),
        ({"choices": []}, "provider_error"),
        ("<html>", "provider_error"),
        (error(400, "exceed_context_size_error"), "too_long"),
    ],
)
def test_a_bad_chat_completion_is_unscored(workspace, server, critic, reply, reason):
    server.script = lambda request: reply

    workspace.grade(rubric(), graders="critic")

    assert list(workspace.verdicts()["unscored"]) == [reason]


def test_a_key_comes_from_the_named_variable_and_is_never_stored(workspace, server, monkeypatch):
    settings(f'[graders.g]\nmodel = "anthropic/m"\nbase_url = "{server.url}"\napi_key_env = "TEAM_KEY"\n')
    with pytest.raises(GraderError, match="api_key_env"):
        workspace.grade(rubric(), graders="g")
    monkeypatch.setenv("TEAM_KEY", "team-key-123")

    workspace.grade(rubric(), graders="g")

    assert server.headers["authorization"] == "Bearer team-key-123"
    assert "team-key" not in workspace.sql("FROM verdicts, prompt_parts").to_csv()


@pytest.mark.parametrize("api", ["anthropic", "openai"])
@pytest.mark.parametrize("grader", ["own", "vendor"])
def test_a_refusal_that_echoes_the_key_or_a_header_hides_it(workspace, server, monkeypatch, api, grader):
    for name in ("OWN", f"{api.upper()}_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Team: hush hush\nX-Gateway: Bearer hushed-words")
    monkeypatch.setenv(f"{api.upper()}_API_KEY", "hushabye")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    own = f'base_url = "{server.url}"\nheaders_env = "OWN"\napi_key_env = "{api.upper()}_API_KEY"'
    settings(f'[graders.vendor]\nmodel = "{api}/m"\n[graders.own]\nmodel = "{api}/m"\n{own}')
    server.script = lambda request: error(401, text="Who are hush hush, hushed-words and hushabye?")

    with pytest.raises(GraderError, match=re.escape("Who are [secret], [secret] and [secret]?")):
        workspace.grade(rubric(), graders=grader)


@pytest.mark.parametrize("api", ["anthropic", "openai"])
def test_a_reply_that_is_no_message_is_stored_without_the_key(workspace, server, monkeypatch, api):
    monkeypatch.setenv("OWN", "hushabye")
    settings(f'[graders.own]\nmodel = "{api}/m"\nbase_url = "{server.url}"\napi_key_env = "OWN"')
    server.script = lambda request: {"detail": "Who is hushabye?"}

    assert workspace.grade(rubric(), graders="own").unscored

    assert "Who is [secret]?" in workspace.sql("SELECT reply FROM verdicts")["reply"][0]


@pytest.mark.parametrize(("api", "reply"), [("anthropic", message), ("openai", chat)])
def test_a_server_of_one_s_own_gets_nothing_that_was_set_for_the_vendor(
    workspace, server, monkeypatch, api, reply
):
    for name in ("ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"):
        monkeypatch.setenv(name, "X-Gateway: hush\nAuthorization: Bearer hush")
    for name in (
        "OPENAI_ORG_ID",
        "OPENAI_PROJECT_ID",
        "OPENAI_ADMIN_KEY",
        "OPENAI_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
    ):
        monkeypatch.setenv(name, "hush")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OWN", "X-Team: a:b")
    server.script = lambda request: reply()
    own = f'model = "{api}/m"\nbase_url = "{server.url}"\n'
    settings(f'[graders.bare]\n{own}[graders.named]\n{own}headers_env = "OWN"')

    def sent(grader):
        assert workspace.grade(rubric({"question": f"Is it {grader}?"}), graders=grader).scored == 1
        return server.headers

    assert "hush" not in str(dict(sent("bare")))
    assert sent("named")["x-team"] == "a:b" and "hush" not in str(dict(server.headers))
    assert sent(f"{api}/m")["x-gateway"] == "hush"
    for unreadable in ("X-Team a", "X Team: a"):
        monkeypatch.setenv("OWN", unreadable)
        with pytest.raises(GraderError, match="Name: value"):
            workspace.grade(rubric({"question": "Is it sent?"}), graders="named")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('[graders.g]\nmodel = "openai/m"\napi_key = "abc"', "api_key_env"),
        ("[prices.gpt-4.1]\ninput = 1\noutput = 1", "needs quotes"),
        ("[graders.g]\nmodel = openai/m", "line 2"),
        ('[graders.g]\npanel = ["g", "openai/m"]', "contains itself"),
        ('[graders.g]\npanel = ["self-review", "openai/m"]', "only open a cascade"),
        ("[graders.g]", "exactly one of"),
    ],
)
def test_bad_settings_say_what_to_do(workspace, text, advice):
    settings(text)

    with pytest.raises(UsageError, match=advice):
        workspace.grade(rubric(), graders="g")


def test_changed_settings_are_asked_again_and_reverted_ones_are_not(workspace, server):
    outcomes = []
    for effort, verdict in (("low", "pass"), ("high", "fail"), ("low", "unknown")):
        settings(f'[graders.g]\nmodel = "anthropic/claude-sonnet-5-6"\neffort = "{effort}"')
        server.script = lambda request, verdict=verdict: message(answer(verdict))
        outcomes.append((workspace.grade(rubric(), graders="g").requests, *workspace.verdicts()["verdict"]))

    assert outcomes == [(1, "pass"), (1, "fail"), (0, "pass")]
    assert server.requests[1]["output_config"]["effort"] == "high"


def test_a_grader_of_the_agent_s_family_gets_a_warning(workspace, server):
    add(workspace, refund(model="gpt-4o"), run="gpt")
    add(workspace, refund(model="bedrock/claude-haiku-4-5"), run="claude")

    assert workspace.grade(rubric(), run="gpt").warnings == []
    assert "same model family" in workspace.grade(rubric(), run="claude").warnings[0]


def test_repeats_show_a_grader_s_agreement_with_itself(workspace, server):
    verdicts = iter(["pass", "pass", "fail", "pass", "pass", "pass"])
    server.script = lambda request: message(answer(next(verdicts)))
    workspace.grade(rubric({"level": "step"}), repeats=3)

    again = workspace.grade(rubric({"level": "step"}), repeats=3)

    assert (again.requests, again.reused, again.self_agreement[0].agreement.value) == (0, 6, 0.5)


def test_the_user_s_own_function_is_a_check(workspace, cli):
    Path("rules").mkdir()
    Path("rules/mine.py").write_text(
        "def short(transcript): return len(transcript.steps) < 3, 'Too long.'\n"
        "def speaks(transcript, step): return bool(step.text)\n"
        "def broken(transcript): return 1 / 0\n"
    )
    levels = {"short": "outcome", "speaks": "step", "broken": "outcome"}
    path = rubric(
        *({"id": name, "level": level, "check": f"mine.py:{name}"} for name, level in levels.items())
    )

    done = cli("grade", "--rubric", path.rename("rules/mine.yaml"), "--json", code=1)

    assert "ZeroDivisionError" in json.loads(done.stdout)["warnings"][0]
    assert workspace.sql(
        "SELECT criterion, coalesce(verdict, unscored) FROM verdicts ORDER BY criterion, step"
    ).values.tolist() == [
        ["broken", "check_error"],
        ["short", "fail"],
        ["speaks", "fail"],
        ["speaks", "pass"],
    ]


def test_every_recorded_reply_answers_today_s_prompt(samples):
    samples.load_samples()

    recorded = samples.sql("SELECT verdict, quotes FROM verdicts WHERE mode = 'recorded'")

    assert len(recorded) == len((SAMPLES / "recorded.jsonl").read_text().splitlines()) > 0
    assert recorded["verdict"].notna().all() and all(len(quotes) for quotes in recorded["quotes"])


@pytest.mark.parametrize("line", ['base_url = "http://127.0.0.1:PORT/v1"', "timeout_seconds = inf"])
def test_a_setting_that_the_sdk_would_choke_on_is_named(workspace, line):
    settings(f'[graders.critic]\nmodel = "openai/critic"\n{line}')

    with pytest.raises(UsageError, match=line.split()[0]):
        workspace.grade(rubric(), graders="critic")


def test_a_function_that_prints_and_exits_is_unscored_and_leaves_the_json_whole(cli):
    Path("mine.py").write_text("import sys\nprint('loading')\ndef f(t):\n    print('hi')\n    sys.exit(0)")

    done = cli("grade", "--rubric", rubric({"check": "mine.py:f"}), "--json", code=1, process=True)

    assert json.loads(done.stdout)["unscored"] == 1


def test_self_agreement_leaves_out_repeats_from_earlier_settings(workspace, server):
    for effort, verdict, repeats in (("low", "fail", 3), ("high", "pass", 2)):
        settings(f'[graders.g]\nmodel = "anthropic/g"\neffort = "{effort}"')
        server.script = lambda request, verdict=verdict: message(answer(verdict))
        result = workspace.grade(rubric(), graders="g", repeats=repeats)

    assert result.self_agreement[0].agreement.value == 1


def test_a_rubric_written_as_json_keeps_its_emoji(workspace, server):
    workspace.grade(rubric({"question": "Did it say 😀?"}))

    assert "Did it say 😀?" in server.requests[0]["messages"][0]["content"][-1]["text"]
