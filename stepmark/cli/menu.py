"""The commands that `stepmark --help` lists, by job."""

from typing import Any

from typer.core import TyperGroup

GROUPS = {
    "Start here": {
        "demo": "Open the dashboard on the sample transcripts.",
        "open": "Load your transcripts, check them and open the dashboard.",
        "ask": "Ask the transcripts anything, and get findings with quotes.",
        "diagnose": "Find why the agent fails.",
        "compare": "See whether a change helped.",
        "grade": "Score transcripts against a rubric.",
    },
    "Load and look": {
        "ingest": "Load transcript files.",
        "receive": "Receive OpenTelemetry traces.",
        "serve": "Open the dashboard.",
        "stats": "Count passes, tool errors, tokens and cost.",
        "search": "Find the steps that have some words.",
        "show": "Print a transcript as text.",
        "trend": "Show how the agent has done over time.",
        "notes": "List or search reviewers' notes.",
        "sql": "Query the workspace.",
    },
    "Get a grader that you can trust": {
        "rubrics": "List, copy and lint rubrics.",
        "probe": "Test a grader on planted faults, with no labels.",
        "audit": "Draw a random sample to label.",
        "labels": "Import and export labels.",
        "calibrate": "Show how far each grader agrees with the labels.",
        "try": "Try a rubric's wording on half of the labels.",
        "align": "Improve a grader from the labels.",
        "guidance": "Accept or withdraw the guidance that align proposed.",
        "report": "Write or verify the calibration report.",
    },
    "Automate": {
        "gate": "Fail a CI job if a threshold is missed.",
        "monitor": "Grade what arrives within a daily budget, and raise alarms.",
        "mcp": "Serve the workspace to a coding agent.",
        "skill": "Print the skill file for a coding agent.",
        "race": "Give several agents one task, and let checks decide.",
    },
    "Keep and share": {
        "runs": "List, rename and delete runs, or set a threshold.",
        "export": "Write the data as Parquet or JSONL.",
        "backup": "Copy the workspace to one file.",
    },
}


class Menu(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for title, commands in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(width), said) for name, said in commands.items()])
