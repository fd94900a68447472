"""What a paid job spent, or in a dry run would spend."""

from dataclasses import dataclass, fields
from typing import Any

from stepmark_core.text import dollars, plural


@dataclass(kw_only=True)
class Account:
    """Every paid command's result is one. It is a dataclass, since a struct cannot share a subclass with another."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float | None = 0.0
    """None if a request that was, or may have been, paid for has no known price."""
    unconfirmed_usd: float = 0.0
    """The most that may have been billed besides, for requests whose replies were lost or gave no usage."""
    dry_run: bool = False

    def spent(self) -> dict[str, Any]:
        """These fields alone, to make a result from."""
        return {one.name: getattr(self, one.name) for one in fields(Account)}

    def plus(self, other: "Account") -> "Account":
        return Account(
            requests=self.requests + other.requests,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost_usd=None
            if self.cost_usd is None or other.cost_usd is None
            else self.cost_usd + other.cost_usd,
            unconfirmed_usd=self.unconfirmed_usd + other.unconfirmed_usd,
            dry_run=self.dry_run,
        )

    def spending(self) -> str:
        if self.dry_run:
            return f"{plural(self.requests, 'request')} to send, at {self.price()}."
        return f"{plural(self.requests, 'request')}, at {usd(self.cost_usd)}.{self.besides()}"

    def price(self) -> str:
        """Of an estimate."""
        return "an unknown cost" if self.cost_usd is None else f"about {dollars(self.cost_usd)}"

    def besides(self) -> str:
        """A sentence to append, if more may have been billed."""
        reason = "for requests whose cost the server did not report"
        return (
            f" Up to {dollars(self.unconfirmed_usd)} more may have been billed, {reason}."
            if self.unconfirmed_usd
            else ""
        )


def usd(amount: float | None) -> str:
    return "an unknown cost" if amount is None else dollars(amount)
