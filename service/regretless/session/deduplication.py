"""A call with round ids, split into its new rows and those that repeat an earlier one."""

from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson

from regretless.errors import IdReused, show
from regretless.features.batch import Batch, cell
from regretless.features.values import compact_json
from regretless.fields import OPENING_VERBS, fields_where
from regretless.session.base import Session
from regretless.session.call import Answers, Call, fingerprint
from regretless.session.counter import Counter
from regretless.session.pending import OpenRound
from regretless.session.receipts import (
    CANCELLED,
    CORRECTION_ADVICE,
    DIGEST_BYTES,
    EXPIRED,
    Receipt,
    id_key,
    why_closed,
)

_RESTATED = fields_where(lambda field: field.restated)


class Served(NamedTuple):
    answers: Answers
    counter: Counter
    receipts: dict[bytes, Receipt]


@dataclass(slots=True)
class _Row:
    """What a receipt stores of a row, in this order. Only a call's last row has the counter."""

    content: str  # a digest of the fields that a repeat must have
    restated: dict[str, str]  # the fields that a repeat may leave out
    answer: dict[str, Any]
    counter: Counter | None = None


def keys_to_check(session: Session, verb: str, ids: list[str | None]) -> list[bytes]:
    """The ids that may have a receipt. Feedback to a round that still waits for it has none."""
    opening = verb in OPENING_VERBS
    return [
        id_key(round_id)
        for round_id in ids
        if round_id is not None
        and (opening or (opened := session.open.get(round_id)) is None or opened.answered)
    ]


class Deduplicated:
    """Serve `new_call()`, then `complete` its answers with the first replies of the other rows.

    `known` has the receipts of `keys_to_check`. A repeat with other content is refused.
    """

    def __init__(
        self, session: Session, verb: str, call: Call, known: dict[bytes, Receipt]
    ) -> None:
        self._session, self._verb, self._call = session, verb, call
        self._ids = call.ids or []
        self._rows: list[_Row] = []
        self.new: list[int] = []  # the positions of the new rows
        in_this_batch: dict[str, _Row] = {}
        too_late = session.too_late(verb, call)
        for row, round_id in enumerate(self._ids):
            if round_id is None:
                self.new.append(row)
                self._rows.append(_Row("", {}, {}))
                continue
            parts = None if verb in OPENING_VERBS else session.feedback_parts(verb, call.batch, row)
            asked = _content(verb, call.batch, row) if parts is None else _in_parts(parts)
            if row in too_late and not _is_answered_by(known.get(id_key(round_id)), asked):
                self._rows.append(_Row("", {}, too_late[row]))
                continue
            opened = None if verb in OPENING_VERBS else session.open.get(round_id)
            first = None
            # While a round that takes feedback in parts is open, its session tells the repeats.
            if opened is None or not (opened.accumulates or parts is not None):
                first = in_this_batch.get(round_id) or _on_record(verb, round_id, known, row)
            if first is None:
                self.new.append(row)
                if opened is not None:
                    earlier = in_this_batch.get(round_id)
                    said = earlier.restated if earlier else _opened_with(session, opened)
                    asked.restated = said | asked.restated
                first = in_this_batch[round_id] = asked
            elif (
                asked.content != first.content
                or not asked.restated.items() <= first.restated.items()
            ):
                raise IdReused(_conflict(verb, round_id, call.batch.cells("unit")[row]), row=row)
            self._rows.append(first)

    def new_call(self) -> Call:
        """The new rows alone. Their answers are always wanted, as receipts hold them."""
        call = self._call
        if len(self.new) == len(self._rows):
            return call if call.rows else call._replace(rows=True)
        ids = [self._ids[row] for row in self.new]
        return Call(call.batch.select(self.new), ids, call.now, call.limits)

    def complete(self, answers: Answers, number: int) -> Served:
        """The whole call's answers, and its new rows' receipts as the session's call `number`."""
        rows = self._rows
        first_counter = None if self.new else rows[-1].counter
        counter = first_counter or self._session.counter()
        receipts = self._receipts(answers, counter, number)
        if len(self.new) < len(rows):
            fields = dict.fromkeys(field for row in rows for field in row.answer)
            answers = {field: [row.answer.get(field) for row in rows] for field in fields}
        given = self._call.batch.cells("id")
        if "id" in answers and "unit" in self._call.batch.columns:  # a unit's round keeps its id
            pairs = zip(given, answers["id"], strict=True)
            given = [g if g is not None and str(g) == m else m for g, m in pairs]
        elif "id" in answers:  # a pull makes up those that are missing
            given = [m if g is None else g for g, m in zip(given, answers["id"], strict=True)]
        answers["id"] = given
        return Served(answers, counter, receipts)

    def _receipts(self, answers: Answers, counter: Counter, number: int) -> dict[bytes, Receipt]:
        call, receipts = self._call, {}
        for position, at in enumerate(self.new):
            row, round_id = self._rows[at], self._ids[at]
            for field, values in answers.items():
                row.answer[field] = values[position]
            opened = self._session.open.get(round_id)
            adds_up = opened is not None and opened.accumulates and self._verb not in OPENING_VERBS
            if round_id is not None and not adds_up:
                last = counter if at == len(self._rows) - 1 else None
                stored = call.counters[position] if call.counters else last
                record = compact_json((row.content, row.restated, row.answer, stored))
                time = call.now if opened is None else opened.deadline
                phases = (record, None) if self._verb in OPENING_VERBS else (None, record)
                receipts[id_key(round_id)] = Receipt(time, number, *phases)
        return receipts


def first_answer(record: bytes) -> dict[str, Any]:
    """What one half of a round's receipt says was replied."""
    return _Row(*orjson.loads(record)).answer


def _content(verb: str, batch: Batch, row: int) -> _Row:
    content, restated = {}, {}
    for field, column in batch.columns.items():
        names_round = field == "id" or (field == "unit" and verb not in OPENING_VERBS)
        if names_round or (value := cell(column, row)) is None:
            continue
        if field == "arms" and isinstance(value, list):
            value = sorted(map(repr, value))
        if verb not in OPENING_VERBS and field in _RESTATED:
            restated[field] = _printed(value)
        else:
            content[field] = _printed(value)
    return _Row(_digest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS)), restated, {})


def _in_parts(parts: dict[str, Any]) -> _Row:
    return _Row("", {name: _printed(value) for name, value in parts.items()}, {})


def _opened_with(session: Session, opened: OpenRound) -> dict[str, str]:
    said = session.opened_with(opened)
    return {field: _printed(value) for field, value in said.items() if value is not None}


def _printed(value: Any) -> str:
    """A short text that is the same for the same value, however its numbers were spelled."""
    if type(value) in (list, dict):
        return _digest(fingerprint(value))
    return repr(int(value) if type(value) is float and value.is_integer() else value)


def _digest(data: bytes) -> str:
    return blake2b(data, digest_size=DIGEST_BYTES).hexdigest()


def _conflict(verb: str, round_id: str, unit: Any) -> str:
    if verb == "reward" and unit is not None:
        return (
            f"The unit {show(unit)} came first with other content, and counts once. To add up its "
            'rewards, set feedback.rewards to "sum"; in a log, send one row for each unit.'
        )
    advice = "" if verb in OPENING_VERBS else f" {CORRECTION_ADVICE}"
    return (
        f"id {show(round_id)} came first to {verb} with other content; a round is given once. "
        f"Use a new id.{advice}"
    )


def _is_answered_by(receipt: Receipt | None, asked: _Row) -> bool:
    """Whether feedback is a retry, or competes with some that was learned with no wait."""
    if receipt is None or receipt.closed is None or receipt.closed in (EXPIRED, CANCELLED):
        return False
    first = _Row(*orjson.loads(receipt.closed))
    return first.content == asked.content or first.answer.get("status") == "learned"


def _on_record(verb: str, round_id: str, known: dict[bytes, Receipt], row: int) -> _Row | None:
    receipt = known.get(id_key(round_id))
    if receipt is None:
        return None
    record = receipt.opened if verb in OPENING_VERBS else receipt.closed
    if record is None and verb in OPENING_VERBS:
        raise IdReused(f"id {show(round_id)} belongs to an earlier round; use a new id.", row=row)
    if record in (EXPIRED, CANCELLED):
        raise why_closed(round_id, receipt, row)
    return None if record is None else _Row(*orjson.loads(record))
