"""Receipts: the first reply to each Idempotency-Key and round id, stored for its repeats."""

from typing import NamedTuple

from xxhash import xxh3_128

from regretless.errors import Gone, IdReused, KeyReused, Problem, RoundCancelled, show
from regretless.server.store.records import Receipt
from regretless.session.pending import OpenRound

# A receipt is kept for a day or this many calls, whichever ends first, and at least ten minutes.
KEPT_SECONDS, KEPT_CALLS, KEPT_AT_LEAST_SECONDS = 86_400, 100_000, 600

EXPIRED, CANCELLED = b"expired", b"cancelled"
DIGEST_BYTES = 12
CORRECTION_ADVICE = "To correct it, fork with relabel: {id: y} and replace: true."


class Key(NamedTuple):
    """An Idempotency-Key, and a digest of the request that it came with."""

    text: str
    digest: bytes

    @classmethod
    def of(cls, text: str, *request: bytes) -> "Key":
        digest = xxh3_128()  # a body may be large, and a forged match only fools its own sender
        for part in request:
            digest.update(len(part).to_bytes(8, "little"))
            digest.update(part)
        return cls(text, digest.digest()[:DIGEST_BYTES])

    @property
    def stored(self) -> bytes:
        return b"k" + self.text.encode()

    def receipt(self, reply: bytes, now: float, call: int = 0) -> Receipt:
        return Receipt(now, call, closed=self.digest + reply)

    def first_reply(self, receipt: Receipt) -> bytes:
        if not (receipt.closed or b"").startswith(self.digest):
            raise KeyReused(
                f"The Idempotency-Key {show(self.text)} came first with another request; "
                "use a new key for each call."
            )
        return (receipt.closed or b"")[len(self.digest) :]


def id_key(round_id: str) -> bytes:
    return b"i" + round_id.encode()


def why_closed(round_id: str, receipt: Receipt, row: int | None = None) -> Problem:
    name = f"The round {show(round_id)}"
    if receipt.closed == EXPIRED:
        return Gone(
            f"{name} expired before its feedback came; feedback.wait_seconds sets how long "
            "rounds wait.",
            row=row,
        )
    if receipt.closed == CANCELLED:
        return RoundCancelled(f"{name} was cancelled; open a new one.", row=row)
    return IdReused(f"{name} already has its feedback. {CORRECTION_ADVICE}", row=row)


def deadline_receipts(due: list[OpenRound], now: float, number: int) -> dict[bytes, Receipt]:
    """A held reward keeps its first reply, and is remembered afresh from now."""
    return {
        id_key(opened.id): Receipt(now, number, closed=None if _repeatable(opened) else EXPIRED)
        for opened in due
    }


def _repeatable(opened: OpenRound) -> bool:
    return opened.answered and not opened.accumulates
