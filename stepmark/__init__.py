"""stepmark: independent grading of AI agent transcripts, calibrated against blind labels.

with stepmark.Workspace("evals.duckdb") as workspace:
    workspace.ingest("logs/")
    workspace.grade("checks")
    workspace.calibrate()
"""

from typing import TYPE_CHECKING

from stepmark_core.errors import (
    GraderError,
    InputError,
    RubricError,
    StepmarkError,
    UsageError,
    WorkspaceError,
)

if TYPE_CHECKING:
    from stepmark.workspace import Workspace
else:

    def __getattr__(name: str) -> type:
        """`Workspace` loads DuckDB, which `stepmark --help` can do without."""
        if name != "Workspace":
            raise AttributeError(f"module 'stepmark' has no attribute {name!r}")
        from stepmark.workspace import Workspace

        return Workspace


__all__ = [
    "GraderError",
    "InputError",
    "RubricError",
    "StepmarkError",
    "UsageError",
    "Workspace",
    "WorkspaceError",
]
