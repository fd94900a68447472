"""What an agent's end users say of it."""

import stepmark_services as services
from stepmark.api.base import Base


class Rating(Base):
    def feedback(self, id: str, name: str, value: bool | float | str, comment: str | None = None) -> None:
        """Attach an end user's rating to a trace or a transcript, which may arrive later.

        It replaces an earlier one of that id and name, and is never a label.
        """
        # A value out of a frame is NumPy's.
        value = value.item() if hasattr(value, "item") else value
        sent = {"id": id, "name": name, "value": value, "comment": comment}
        services.feedback.add(self._store, services.feedback.read(sent))
