"""Receipts: the first reply to each Idempotency-Key and round id, kept for its repeats."""

from hashlib import blake2b
from typing import NamedTuple

from xxhash import xxh3_128

from regretless.errors import Gone, IdReused, KeyReused, Problem, RoundCancelled, show

# A receipt is kept for a day or this many calls, whichever ends first, and at least ten minutes.
KEPT_SECONDS, KEPT_CALLS, KEPT_AT_LEAST_SECONDS = 86_400, 100_000, 600

EXPIRED, CANCELLED = b"expired", b"cancelled"
DIGEST_BYTES = 12
CORRECTION_ADVICE = "To correct it, fork with relabel: {id: y} and replace: true."
VEIL = b"\x1f"
HAS_VEILED = b"i" + VEIL + b"veiled"  # its receipt says that the ledger has `veiled` keys


class Receipt(NamedTuple):
    """What was replied when a round was opened, and when it or a keyed call was closed.

    It may be forgotten some time after `time`, or some calls after `call`.
    """

    time: float
    call: int
    opened: bytes | None = None
    closed: bytes | None = None

    def over(self, earlier: "Receipt | None") -> "Receipt":
        if earlier is None:
            return self
        return self._replace(
            opened=self.opened or earlier.opened, closed=self.closed or earlier.closed
        )


Receipts = dict[bytes, Receipt]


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


def veiled(key: bytes) -> bytes:
    """Where a receipt is kept once its key has to go, since it holds an erased value.

    It is still a key of the same sort, as its first byte says.
    """
    return key[:1] + VEIL + blake2b(key, digest_size=16).hexdigest().encode()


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
