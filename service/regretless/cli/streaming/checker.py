"""The server's own checks of a batch, run here before anything is sent."""

import sqlite3
from dataclasses import replace
from hashlib import blake2b
from typing import TYPE_CHECKING, Any, cast

from regretless.errors import IdReused, Problem, show
from regretless.features.batch import Batch, cell
from regretless.features.values import round_ids
from regretless.fields import OPENING_VERBS, Verb
from regretless.formats.options import VECTOR_FIELDS
from regretless.limits import Limits
from regretless.session.call import Call, among, fingerprint
from regretless.session.call_log import check_form, forms_of, rows_by_form, with_fields
from regretless.session.config import Config, SessionSpec, resolve
from regretless.session.kinds import new_session
from regretless.session.supervised import SupervisedSession
from regretless.session.validation import validate
from regretless_client import Session

if TYPE_CHECKING:
    from regretless.model import Model


class BatchChecker:
    """Puts batches through `Session.check` of an empty local session, which learns nothing."""

    def __init__(self, config: Config, limits: Limits, verb: Verb | None = None) -> None:
        self.config = config
        self._session = new_session(config, limits)
        self.reading = self._session.reading(verb or config.feedback_verb, limits)
        self._adds_up = False  # whether one round may take several rewards
        # With no name, SQLite keeps this in a temporary file once it outgrows its cache.
        self._ids = sqlite3.connect("", check_same_thread=False)
        self._ids.execute("CREATE TABLE ids (id TEXT PRIMARY KEY, digest BLOB) WITHOUT ROWID")

    @classmethod
    def of_new(cls, spec: SessionSpec, limits: Limits) -> "BatchChecker":
        return cls(_resolved(spec, limits), limits)

    @classmethod
    def of_existing(
        cls, session: "Session | Model", limits: Limits, verb: Verb | None = None
    ) -> "BatchChecker":
        """Its `reading` has the names, kinds and labels that the session has met."""
        info, known = session.info, session.columns()
        fields = {key: info[key] for key in ("algorithm", "params", "features")}
        fields["labels"] = None if known.open_labels else info.labels
        fields["arms"] = [*info.arms, *(info.retired_arms or ())] if info.arms else None
        checker = cls(_resolved(validate(SessionSpec, fields), limits), limits, verb)
        checker._adds_up = (info.feedback or {}).get("rewards") == "sum"
        local, kinds = checker.reading, dict(known["columns"])
        checker.reading = replace(
            local,
            labels=info.labels or local.labels,
            names=kinds.keys(),
            kind_of=lambda name: local.kind_of(name) or kinds.get(name),
        )
        return checker

    def close(self) -> None:
        self._ids.close()

    def describe(self) -> dict[str, Any]:
        return {"kind": self._session.kind} | self._session.describe()

    def check(self, batch: Batch) -> None:
        """Raises the `Problem` that the server would, with the row at fault."""
        if "verb" in batch.columns:
            self._check_log(batch)
            return
        batch = self._session.identified(self.reading.verb, batch, 0.0)
        if "id" not in batch.columns:
            self._check_whole_rounds(batch)
            return
        ids = round_ids(batch, self.reading.limits)
        self._refuse_conflicts(batch, ids)
        # Only the server knows its open rounds, so rows that settle one are left to it.
        fields = ("arm",) if self.reading.verb == "reward" else VECTOR_FIELDS
        given = [batch.columns[field] for field in fields if field in batch.columns]
        rows = [
            row
            for row, round_id in enumerate(ids)
            if round_id is None or any(not isinstance(c, list) or c[row] is not None for c in given)
        ]
        if rows:
            with among(rows):
                self._check_whole_rounds(batch.select(rows))

    def check_opening(self, verb: str, batch: Batch) -> None:
        """The same for rows that open rounds, whether or not their ids are free."""
        fields = self._session.fields(cast(Verb, verb))
        columns = {field: column for field, column in batch.columns.items() if field in fields}
        self._check_whole_rounds(replace(batch, columns=columns), verb)

    def _check_log(self, batch: Batch) -> None:
        """All that does not depend on which rounds are open."""
        session, limits = self._session, self.reading.limits
        round_ids(batch, limits)
        for form, rows in rows_by_form(list(forms_of(batch))).items():
            some = with_fields(batch, form).select(rows)
            with among(rows):
                try:
                    check_form(session, form)
                except Problem as problem:
                    problem.row = 0
                    raise
                if form.verb in OPENING_VERBS:
                    if {"x", "candidates"} & set(form.fields):
                        self.check_opening(form.verb, some)
                elif form.verb == "update" and set(VECTOR_FIELDS) & set(form.fields):
                    some.columns.pop("id", None)
                    self._check_whole_rounds(some)
                elif form.verb == "update" and isinstance(session, SupervisedSession):
                    session.targets(some, limits)

    def _check_whole_rounds(self, batch: Batch, verb: str | None = None) -> None:
        session, reading = self._session, self.reading
        if batch.declared:
            session.declare(batch.declared, 0.0)
        opens = verb is not None and "id" in batch.columns
        ids: Any = list(map(str, range(batch.count))) if opens else None
        call = Call(batch, ids, 0.0, reading.limits, rows=False)
        encoded = session.check(verb or reading.verb, call).encoded
        # Names would grow with the file. Those of experts are few, and every round needs them.
        if encoded and encoded.new_keys and session.config.needs.reads == "features":
            encoded = replace(encoded, new_keys=[])
        session.pipeline.adopt(encoded)

    def _refuse_conflicts(self, batch: Batch, ids: list[str | None]) -> None:
        """A round may be repeated, and counts once, but an id may not name two rounds."""
        for row, round_id in enumerate(ids):
            if round_id is None:
                continue
            content = {field: cell(column, row) for field, column in batch.columns.items()}
            if self._adds_up and content.keys() <= {"id", "unit", "reward"}:
                continue
            digest = blake2b(fingerprint(content.pop("x", None)), digest_size=16)
            digest.update(fingerprint(content | {"id": round_id}))
            entry = round_id, digest.digest()
            self._ids.execute("INSERT OR IGNORE INTO ids VALUES (?, ?)", entry)
            if self._ids.execute(
                "SELECT 1 FROM ids WHERE id = ? AND digest != ?", entry
            ).fetchone():
                detail = f"id {show(round_id)} names another round above; give each its own."
                if (unit := content.get("unit")) is not None:
                    detail = (
                        f"the unit {show(unit)} has another row above, and counts once. Send one "
                        "row for each unit, with the sum of its rewards."
                    )
                raise IdReused(detail, row=row)


def _resolved(spec: SessionSpec, limits: Limits) -> Config:
    """Only the server embeds, so here those fields are plain text."""
    if (features := spec.features) and features.embed:
        plain = {"text": [*(features.text or ()), *features.embed], "embed": None}
        spec = spec.model_copy(update={"features": features.model_copy(update=plain)})
    return resolve(spec, limits)
