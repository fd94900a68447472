"""Where coding agents keep their sessions. Looking opens no file."""

import glob
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct

_EDITORS = ("Library/Application Support", ".config", "AppData/Roaming")
_CLINE = "User/globalStorage/saoudrizwan.claude-dev/tasks"
_PLACES = (
    ("Claude Code", ".claude/projects", "**/*.jsonl"),
    ("Claude Code", ".config/claude/projects", "**/*.jsonl"),
    ("Codex", ".codex/sessions", "**/rollout-*.jsonl*"),
    ("Codex", ".codex/archived_sessions", "**/rollout-*.jsonl*"),
    ("Gemini CLI", ".gemini/tmp", "*/chats/**/*.json*"),
    ("Qwen Code", ".qwen/projects", "*/chats/**/*.jsonl"),
    ("Copilot CLI", ".copilot/session-state", "**/*.jsonl"),
    ("Cursor", ".cursor/projects", "*/agent-transcripts/**/*.jsonl"),
    ("Cline", ".cline/data/sessions", "*/*.messages.json"),
    ("Cline", ".cline/data/tasks", "*/api_conversation_history.json"),
    *(("Cline", f"{editor}/Code/{_CLINE}", "*/api_conversation_history.json") for editor in _EDITORS),
    ("pi", ".pi/agent/sessions", "**/*.jsonl"),
)
AGENTS = [*dict.fromkeys(agent for agent, *_ in _PLACES)]


class SessionFolder(Struct, frozen=True):
    agent: str
    folder: str
    files: int
    size_bytes: int
    last_changed: datetime
    glob: str
    """What `ingest` takes to read its sessions, and nothing else in the folder."""


def find() -> list[SessionFolder]:
    """The folders under the home folder that hold any session."""
    found = []
    for agent, place, pattern in _PLACES:
        folder = Path.home() / place
        if files := [file.stat() for file in folder.glob(pattern) if file.is_file()]:
            changed = datetime.fromtimestamp(int(max(file.st_mtime for file in files)), UTC)
            size, sessions = sum(file.st_size for file in files), f"{glob.escape(str(folder))}/{pattern}"
            found.append(SessionFolder(agent, str(folder), len(files), size, changed, sessions))
    return found
