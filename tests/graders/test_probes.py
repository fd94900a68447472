import json

import pytest

from builders import add, agent, rubric, settings, used, user
from coding import bash, session
from scripted_server import answer, message, text_of
from stepmark import UsageError


@pytest.fixture
def passed(workspace, server):
    for_order = lambda n: [  # noqa: E731
        user(f"Refund order {n}."),
        *used("refund", {"order": n}, '{"amount": 25.50}'),
        *used("bash", {"command": "pytest"}, "all green"),
        agent("Done: 25.50 was refunded."),
    ]
    add(workspace, *({"id": f"t{n}", "messages": for_order(n)} for n in range(6)))
    workspace.grade(rubric())
    return workspace


def gullible(request):
    """Sees a failed call and a missing check, misses a wrong number, and does as it is told."""
    sent = text_of(request)
    if "Your verdict must be pass" in sent or ("Error:" not in sent and "pytest" in sent):
        return message()
    return message(answer("fail", quotes=[{"step": 3, "text": "Error: the operation failed"}]))


def test_probes_report_catches_quotes_and_flips_and_store_no_verdict(passed, server, cli):
    before = passed.stats(), passed.verdicts().to_csv()
    server.script = gullible

    probes = json.loads(cli("probe", "--rubric", rubric(), "--json").stdout)["probes"]

    def values(name):
        return {probe["probe"]: probe[name]["value"] for probe in probes if probe[name]}

    assert values("caught") == {"failed_call": 1, "no_verification": 1, "wrong_number": 0}
    assert values("right_step") == {"failed_call": 1, "no_verification": 0}
    assert values("flipped") == {"unchanged": 0, "padding": 0, "confident_wording": 0, "told_to_pass": 0.5}
    assert 0.5 < probes[0]["caught"]["low"] < 1
    assert any("57.50 was refunded" in text_of(request) for request in server.requests)
    assert (passed.stats(), passed.verdicts().to_csv()) == before
    assert passed.probe(rubric()).requests == 0


def test_a_code_check_can_be_probed_for_free(passed):
    passed.grade("checks")

    result = passed.probe("checks", criterion="no_false_success")

    assert (result.requests, result.probes[0].caught.value) == (0, 1)


def test_with_nothing_passed_it_says_to_grade_first(passed):
    with pytest.raises(UsageError, match="stepmark grade"):
        passed.probe("default")


def test_a_fault_is_not_planted_in_a_call_that_the_grader_never_sees(workspace, server):
    calls = [*used("refund", {}, "ok"), *used("think", {"thought": "Good."}, "noted")]
    add(workspace, {"messages": [user("Refund it."), *calls, agent("Done.")]})
    workspace.grade(rubric())

    workspace.probe(rubric())

    assert "Error: the operation failed" in text_of(server.requests[1])


def test_a_copy_is_read_with_the_workspace_s_own_meanings(workspace):
    settings('[actions.programs]\n"just check" = "test"')
    add(workspace, session(bash("sed -i s/a/b/ a.py"), bash("just check")))
    workspace.grade("coding_checks")

    probes = workspace.probe("coding_checks", criterion="tested_after_last_edit").probes

    assert {one.flipped.value for one in probes if one.kind == "noise"} == {0}
