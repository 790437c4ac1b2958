"""Safe retries: an id or key that comes again gets its first reply, and counts once."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson
from xxhash import xxh3_128

from regretless.errors import Gone, IdReused, KeyReused, Problem, RoundCancelled, show
from regretless.inputs.batch import Batch, cell
from regretless.sessions.state.call import Answers, Call, among, compact_json, fingerprint
from regretless.sessions.state.counter import Counter
from regretless.sessions.state.dispatch import handler
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.session import Session
from regretless.store.records import Receipt

# A receipt is kept for a day or this many calls, whichever ends first, and at least ten minutes.
KEPT_SECONDS, KEPT_CALLS, KEPT_AT_LEAST_SECONDS = 86_400, 100_000, 600

EXPIRED, CANCELLED = b"expired", b"cancelled"
OPENING_VERBS = ("predict", "pull")
# What a round was opened with, which whoever settles it may or may not say again.
_RESTATED = ("x", "arm", "probability", "time")
DIGEST_BYTES = 12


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


@dataclass(slots=True)
class _Answered:
    """A row's content and reply. Only the last row of a call keeps the counter."""

    content: str
    restated: dict[str, str]
    fields: dict[str, Any]
    counter: Counter | None = None


class Served(NamedTuple):
    answers: Answers
    counter: Counter
    receipts: dict[bytes, Receipt]


def keys_to_check(session: Session, verb: str, ids: list[str | None]) -> list[bytes]:
    """The ids whose first reply may be on record. An unanswered open round's closing is not."""
    opening = verb in OPENING_VERBS
    return [
        id_key(round_id)
        for round_id in ids
        if round_id is not None
        and (opening or (opened := session.open.get(round_id)) is None or opened.held is not None)
    ]


def serve_once(
    session: Session, verb: str, call: Call, known: dict[bytes, Receipt], number: int
) -> Served:
    """Serve the rows that are new, as the session's call with this `number`; repeat the rest."""
    serve = handler(session, verb, call.batch)
    if call.ids is None:
        return Served(serve(session, call), session.counter(), {})
    ids = call.ids
    rows, fresh = _sort_out(session, verb, call, known)
    if len(fresh) == len(rows):
        answers = serve(session, call if call.rows else call._replace(rows=True))
    elif fresh:
        with among(fresh):
            new = Call(call.batch.select(fresh), [ids[row] for row in fresh], call.now, call.limits)
            answers = serve(session, new)
    counter = (not fresh and rows[-1].counter) or session.counter()
    receipts = {}
    for position, row in enumerate(fresh):
        answered, round_id = rows[row], ids[row]
        for field, values in answers.items():
            answered.fields[field] = values[position]
        if round_id is not None:
            last = counter if row == len(rows) - 1 else None
            kept = call.counters[position] if call.counters else last
            record = compact_json((answered.content, answered.restated, answered.fields, kept))
            opened = session.open.get(round_id)
            time = call.now if opened is None else opened.deadline
            phases = (record, None) if verb in OPENING_VERBS else (None, record)
            receipts[id_key(round_id)] = Receipt(time, number, *phases)
    if len(fresh) < len(rows):
        fields = dict.fromkeys(field for answered in rows for field in answered.fields)
        answers = {field: [answered.fields.get(field) for answered in rows] for field in fields}
    given = call.batch.cells("id")
    if "id" in answers:  # a pull makes up those that are missing
        given = [m if g is None else g for g, m in zip(given, answers["id"], strict=True)]
    answers["id"] = given
    return Served(answers, counter, receipts)


def _sort_out(
    session: Session, verb: str, call: Call, known: dict[bytes, Receipt]
) -> tuple[list[_Answered], list[int]]:
    """Each row's record, its fields still empty if it is new, and the rows that are new."""
    rows: list[_Answered] = []
    fresh: list[int] = []
    in_this_batch: dict[str, _Answered] = {}
    for row, round_id in enumerate(call.ids or ()):
        if round_id is None:
            fresh.append(row)
            rows.append(_Answered("", {}, {}))
            continue
        asked = _content(verb, call.batch, row)
        first = in_this_batch.get(round_id) or _on_record(verb, round_id, known, row)
        if first is None:
            fresh.append(row)
            first = in_this_batch[round_id] = asked
            if verb not in OPENING_VERBS and (opened := session.open.get(round_id)):
                first.restated = _opened_with(session, opened) | first.restated
        elif asked.content != first.content or not asked.restated.items() <= first.restated.items():
            raise IdReused(
                f"id {show(round_id)} came first to {verb} with other content; a round is "
                "given once. Use a new id.",
                row=row,
            )
        rows.append(first)
    return rows, fresh


def _content(verb: str, batch: Batch, row: int) -> _Answered:
    content, restated = {}, {}
    for field, column in batch.columns.items():
        if field == "id" or (value := cell(column, row)) is None:
            continue
        if field == "arms" and isinstance(value, list):
            value = sorted(map(repr, value))
        if verb not in OPENING_VERBS and field in _RESTATED:
            restated[field] = _printed(value)
        else:
            content[field] = _printed(value)
    return _Answered(_digest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)), restated, {})


def _opened_with(session: Session, opened: OpenRound) -> dict[str, str]:
    said = {"x": opened.features()}
    if opened.probability is not None:
        said |= {"arm": session.arms.values[opened.served], "probability": opened.probability}
    return {field: _printed(value) for field, value in said.items() if value is not None}


def _printed(value: Any) -> str:
    """A short text that is the same for the same value, however its numbers were spelled."""
    if type(value) in (list, dict):
        return _digest(fingerprint(value))
    return repr(int(value) if type(value) is float and value.is_integer() else value)


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=DIGEST_BYTES).hexdigest()


def _on_record(verb: str, round_id: str, known: dict[bytes, Receipt], row: int) -> _Answered | None:
    receipt = known.get(id_key(round_id))
    if receipt is None:
        return None
    record = receipt.opened if verb in OPENING_VERBS else receipt.closed
    if record is None and verb in OPENING_VERBS:
        raise IdReused(f"id {show(round_id)} belongs to an earlier round; use a new id.", row=row)
    if record in (EXPIRED, CANCELLED):
        raise why_closed(round_id, receipt, row)
    return None if record is None else _Answered(*orjson.loads(record))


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
    return IdReused(f"{name} already has its feedback; a fork can leave it out.", row=row)


def deadline_receipts(due: list[OpenRound], now: float, number: int) -> dict[bytes, Receipt]:
    """A held reward keeps its first reply, and is remembered afresh from now."""
    return {
        id_key(opened.id): Receipt(now, number, closed=None if opened.held else EXPIRED)
        for opened in due
    }
