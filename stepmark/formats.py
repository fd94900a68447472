"""What another package needs to add a transcript format. docs/formats.md has an example."""

from stepmark_core.model.transcript import Transcript, Usage
from stepmark_ingest.files.records import Records
from stepmark_ingest.formats import Format
from stepmark_ingest.messages.conversation import Conversation, read_messages

__all__ = ["Conversation", "Format", "Records", "Transcript", "Usage", "read_messages"]
