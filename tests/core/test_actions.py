import json

import pytest

from builders import add, settings
from coding import bash, diff_of, session
from stepmark_core.actions.calls import actions_of
from stepmark_core.actions.meanings import SHIPPED
from stepmark_core.actions.test_results import summary
from stepmark_core.model.transcript import ToolCall, ToolResult


def done(tool, arguments, result="", error=None):
    call = ToolCall(tool, json.dumps(arguments), result=ToolResult(result, error))
    return actions_of(call, SHIPPED)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("nl -ba a.py | sed -n '1,9p' | head -n 3", ["read a.py"]),
        ("cd src && grep -rn 'rm x' pkg", ["search src/pkg"]),
        ("sed -i -e 's/a/b/' a.py b.py", ["edit a.py b.py"]),
        ("cat <<'EOF' > t.py && python3.11 t.py\nrm -rf x\nEOF", ["edit t.py", "run"]),
        ("FOO=1 timeout 60 uv run python -m pytest -x 2>&1 | tail", ["test"]),
        ("./tests/runtests.py admin; python manage.py test; npm run test:unit", ["test"] * 3),
        ("bash -lc 'git -C repo log > /dev/null'", ["git"]),
        ("pip install -e . && curl -s example.org", ["install", "network"]),
        ("python -c \"p='a.py'; s=open(p).read(); open(p,'w').write(s)\"", ["edit a.py"]),
        ("echo 'pytest' # rm a.py", ["other"]),
        ("uv run --extra dev pytest; conda run -n env pytest; make -j 4 test; pnpm vitest run", ["test"] * 4),
        ("pytest --version; perl -MList::Util -e 1", ["read", "run"]),
        ("(cd web && cat a.js) && mv a.py src", ["read web/a.js", "edit src/a.py a.py"]),
        ("str_replace_editor str_replace a.py --old_str x --new_str y", ["edit a.py"]),
        ("edit 1:2\nrm a.py\nend_of_edit", ["edit"]),
        ("python -c \"p='t.py'\nopen(p).read()\np='a.py'\nopen(p,'a').write('')\"", ["edit a.py"]),
        ("frobnicate a.py", ["other"]),
        ('rm "$FILE" *.pyc', ["edit *.pyc"]),
        ("if then ((( rm a.py", ["other"]),
        ("true && " * 5000 + "ls", ["search"]),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_command_s_actions(command, expected):
    assert [" ".join([one.kind, *one.paths]) for one in done("bash", {"command": command})] == expected


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("Edit", {"file_path": "a.py", "old_string": "x", "new_string": "y"}),
        ("MultiEdit", {"file_path": "a.py", "edits": [{"old_string": "x", "new_string": "y"}]}),
        ("str_replace_editor", {"command": "str_replace", "path": "a.py", "old_str": "x", "new_str": "y"}),
        ("edit", {"filePath": "a.py", "oldString": "x", "newString": "y"}),
        ("apply_patch", "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** End Patch"),
        (
            "shell",
            {"command": ["apply_patch", "*** Begin Patch\n*** Update File: a.py\n@@\n-x\n+y\n*** End Patch"]},
        ),
        ("file_change", {"changes": [{"path": "a.py", "kind": "update", "diff": "@@\n-x\n+y\n"}]}),
    ],
)
def test_each_agent_s_edit_is_the_same_diff_and_a_failed_one_changes_nothing(tool, arguments):
    ((edit,),) = (one.edits for one in done(tool, arguments))

    assert (edit.path, edit.how, edit.lines) == ("a.py", "change", ("@@", "-x", "+y"))
    assert [(one.kind, one.edits) for one in done(tool, arguments, "No match", "marked")] == [("edit", ())]


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ("==== 3 passed, 1 skipped in 0.10s ====", "\x1b[31m1 failed\x1b[0m, 2 passed in 0.10s"),
        ("Ran 2 tests in 0.001s\r\n\r\nOK (skipped=1)", "Ran 2 tests in 0.001s\n\nFAILED (errors=1)"),
        ("Tests:       1 skipped, 4 passed, 5 total", "Tests:       1 failed, 4 passed, 5 total"),
        ("      Tests  4 passed (4)", "      Tests  1 failed | 3 passed (4)"),
        ("ok  \tpkg/a\t0.01s", "ok  \tpkg/a\t0.01s\nFAIL\tpkg/b\t0.01s"),
        ("test result: ok. 2 passed; 0 failed;", "test result: FAILED. 1 passed; 1 failed;"),
    ],
)
def test_a_runner_s_summary_decides_whatever_the_exit_code(passing, failing):
    command = {"command": "make test | tail"}

    assert [done("bash", command, text)[0].passed for text in (passing, failing, "")] == [True, False, None]


@pytest.mark.parametrize(
    "output", ["no tests ran in 0.01s", "Ran 0 tests in 0.0s\n\nOK", "test result: ok. 0 passed;"]
)
def test_running_no_test_is_no_pass(output):
    assert summary(output) is None


@pytest.mark.parametrize(
    ("command", "output", "error", "passed"),
    [
        ("./run.sh | tail", json.dumps({"output": "x\n1 failed in 1s\n"}), None, [False]),
        ("pytest", "bash: pytest: command not found", "marked", [None]),
        ("pytest && npm test", "2 passed in 1s\nnpm: not found", "marked", [None, None]),
        ("pytest old; pytest new", "1 failed in 1s\n1 passed in 1s", None, [None, None]),
    ],
)
def test_a_result_is_known_only_from_a_summary_that_the_exit_code_does_not_belie(
    command, output, error, passed
):
    actions = done("bash", {"command": command}, output, error)

    assert [(one.kind, one.passed) for one in actions] == [("test", one) for one in passed]


def files(workspace):
    workspace.grade("coding_checks")
    rows = workspace.sql_arrow(
        "SELECT path, is_new, is_test, step FROM changed_files ORDER BY path"
    ).to_pylist()
    return [tuple(row.values()) for row in rows]


def test_without_a_diff_what_was_undone_or_cleared_away_is_not_a_change(workspace):
    add(
        workspace,
        session(
            bash("sed -i s/a/b/ /testbed/src/a.py tests/test_a.py tests/test_b.py"),
            bash("echo x > repro.py; echo y > notes.md"),
            bash("git checkout tests/test_b.py && rm repro.py"),
        ),
    )

    assert files(workspace) == [
        ("notes.md", None, False, 3),
        ("src/a.py", False, False, 2),
        ("tests/test_a.py", False, True, 2),
    ]


def test_a_recorded_diff_decides_and_a_later_copy_replaces_the_rows(workspace):
    calls = [bash("sed -i s/a/b/ a.py b.py")]
    add(workspace, session(*calls))
    assert [path for path, *_ in files(workspace)] == ["a.py", "b.py"]
    record = session(*calls, diff=diff_of("a.py", "a\n", "b\n") + diff_of("new.py", None, "x\n"))
    add(workspace, record | {"messages": [*record["messages"], {"role": "user", "content": "Thanks."}]})

    assert files(workspace) == [("a.py", False, False, 2), ("new.py", True, False, None)]


def test_a_user_s_meanings_apply_to_what_is_already_stored(workspace):
    add(workspace, session(bash("sed -i s/a/b/ a.py"), bash("just check")))

    def seen():
        workspace.grade("coding_checks")
        verdict = "SELECT verdict FROM current_verdicts WHERE criterion = 'tested_after_last_edit'"
        return workspace.sql(f"SELECT kind, ({verdict}) FROM actions WHERE step = 3").to_numpy().tolist()

    before = seen()
    settings('[actions.programs]\n"just check" = "test"')
    assert (before, seen()) == ([["other", "unknown"]], [["test", "pass"]])


def test_the_same_command_does_what_its_own_session_s_script_does():
    call = ToolCall("bash", json.dumps({"command": "python fix.py"}))
    scripts = [{}, *({"fix.py": f"open('{name}', 'a').write('x')"} for name in ("a.py", "b.py")), {}]

    edited = [actions_of(call, SHIPPED, written.get)[0].paths for written in scripts]

    assert edited == [(), ("a.py",), ("b.py",), ()]
