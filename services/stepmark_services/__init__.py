"""What a user does, written once for the API, the commands and the pages.

`stepmark_services.grading` is imported when it is first used, so that no command loads another's libraries.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

__all__ = [
    "aligning",
    "asking",
    "audits",
    "coding",
    "deriving",
    "diagnosing",
    "feedback",
    "grading",
    "ingesting",
    "label_files",
    "notes",
    "receiving",
    "rubrics",
    "runs",
    "trying",
]

if TYPE_CHECKING:
    from stepmark_services import (
        aligning,
        asking,
        audits,
        coding,
        deriving,
        diagnosing,
        feedback,
        grading,
        ingesting,
        label_files,
        notes,
        receiving,
        rubrics,
        runs,
        trying,
    )
else:

    def __getattr__(name: str) -> ModuleType:
        if name not in __all__:
            raise AttributeError(name)
        return import_module(f"{__name__}.{name}")
