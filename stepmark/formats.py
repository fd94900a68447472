"""What another package needs to add a transcript format. docs/formats.md has an example."""

from stepmark_core.model.transcript import Transcript, Usage
from stepmark_ingest.conversation import Conversation
from stepmark_ingest.formats import Format
from stepmark_ingest.messages import read_messages
from stepmark_ingest.records import Records

__all__ = ["Conversation", "Format", "Records", "Transcript", "Usage", "read_messages"]
