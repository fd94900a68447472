"""The one table of what tools and programs do. `[actions]` in stepmark.toml adds to it."""

from typing import Literal

from msgspec import Struct

Kind = Literal["read", "search", "edit", "run", "test", "git", "install", "network", "other"]
ToolKind = Kind | Literal["shell"]
"""A shell tool does whatever its commands do."""

MATCHERS = ("grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "pgrep", "findstr", "git grep")
"""Searches that exit with 1 when they find nothing."""

_TOOLS: dict[ToolKind, str] = {
    "shell": """bash shell sh terminal powershell shell_command local_shell exec_command execute_bash execute_command
        bash_command run_command run_commands run_shell_command run_terminal_cmd run_in_terminal command_execution""",
    "read": "read view read_file read_files read_many_files view_file open_file notebookread",
    "search": """grep glob ls list list_dir list_directory list_files find_file search_dir search_file search_files
        search_file_content search_codebase codebase_search file_search grep_search""",
    "edit": """edit multiedit write create replace editor patch apply_patch apply_diff edit_file write_file create_file
        delete_file write_to_file replace_in_file search_replace str_replace strreplace str_replace_editor
        str_replace_based_edit_tool text_editor file_editor file_change notebookedit""",
    "run": "execute_ipython_cell run_ipython run_python write_stdin bashoutput",
    "test": "run_tests",
    "network": "webfetch websearch web_fetch web_search google_web_search fetch_web_content",
}
_PROGRAMS: dict[Kind, str] = {
    "read": """cat, head, tail, nl, sed, awk, less, more, wc, od, xxd, diff, file, stat, jq, bat, pip show, pip list,
        open, goto, scroll_up, scroll_down""",
    "search": ", ".join(
        [*MATCHERS, "find, fd, ls, tree, which, git ls-files, find_file, search_dir, search_file"]
    ),
    "edit": """rm, mv, cp, mkdir, rmdir, ln, touch, tee, patch, apply_patch, git apply, git rm, git mv, create, edit,
        str_replace_editor""",
    "run": """python, node, deno, bun, tsx, ts-node, ruby, perl, php, java, bash, sh, zsh, make, cmake, gcc, g++, clang,
        tsc, go, cargo, npm, pnpm, yarn, mvn, gradle, gradlew, dotnet, ruff, mypy, flake8, pylint, eslint,
        sphinx-build""",
    "test": """pytest, py.test, unittest, tox, nox, nosetests, runtests.py, bin/test, bin/doctest, manage.py test,
        setup.py test, django test, django-admin test, jest, vitest, mocha, playwright test, go test, cargo test,
        cargo nextest, npm test, pnpm test, yarn test, bun test, deno test, make test, make check, mvn test,
        gradle test, gradlew test, dotnet test, ctest, rspec, phpunit, npm t, pnpm vitest, pnpm jest,
        yarn vitest, yarn jest""",
    "git": "git",
    "install": """pip install, pip uninstall, uv add, uv sync, poetry add, poetry install, conda install, npm install,
        npm i, npm ci, pnpm install, pnpm add, yarn install, yarn add, bun install, bun add, cargo add, cargo install,
        go get, go install, gem install, apt install, apt-get install, brew install""",
    "network": "curl, wget, gh, ssh, scp, pip download, git clone, git fetch, git pull, git push",
}
_SHIPPED_TOOLS = {name: kind for kind, names in _TOOLS.items() for name in names.split()}
_SHIPPED_PROGRAMS = {name.strip(): kind for kind, names in _PROGRAMS.items() for name in names.split(",")}

SHELLS = ("bash", "sh", "zsh")
WRAPPERS = (
    *("sudo", "env", "time", "timeout", "nice", "nohup", "command", "exec", "xargs", "npx", "bunx", "uvx"),
    *("uv run", "poetry run", "pipenv run", "conda run", "pnpm exec", "bundle exec", "coverage run"),
)
"""Programs that only start another."""
LINTERS = ("ruff", "flake8", "pylint", "eslint", "mypy")
"""They are run, and run none of the code."""
NEVER_FAIL_IN_SILENCE = ("cd", "echo", "head", "tail", "sort", "uniq", "wc", "cut", "cat")
CLOSING_TOOLS = ("finish", "submit", "final_answer", "task_complete", "attempt_completion")
"""A last call to one of these ends the run, and many harnesses record no result for it."""
INERT_TOOLS = (*CLOSING_TOOLS, "mark_task_complete", "think", "todowrite", "update_plan", "task_tracker")
"""Of the tools that are `other`, these are known to run no code."""


class Meanings(Struct, frozen=True, forbid_unknown_fields=True):
    """A user's entries, which come before the shipped ones."""

    tools: dict[str, ToolKind] = {}
    programs: dict[str, Kind] = {}
    """By a program's name, or its name and subcommand, as in "just check"."""

    def __hash__(self) -> int:
        return hash((*self.tools, *self.programs))

    def of_tool(self, name: str) -> ToolKind:
        return self.tools.get(name) or _SHIPPED_TOOLS.get(name.lower(), "other")

    def of_program(self, name: str) -> Kind | None:
        return self.programs.get(name) or _SHIPPED_PROGRAMS.get(name)

    def tool_names(self) -> list[str]:
        return [*map(str.lower, self.tools), *_SHIPPED_TOOLS]


SHIPPED = Meanings()
