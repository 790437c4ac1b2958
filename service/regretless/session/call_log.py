"""A log of calls: a batch whose rows are served as if each had been sent alone.

Its rows may name their own verbs, and a refused one may be skipped. Consecutive rows with the same
verb and fields are served as one batch, which leaves what they would leave one by one. If that is
refused it is halved, until the rows at fault stand alone.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import groupby, repeat
from typing import Any, NamedTuple, cast

from regretless.errors import Invalid, Problem, WrongVerb, show, show_all
from regretless.features.batch import Batch, locate
from regretless.features.reading import Reading
from regretless.features.values import refuse_unknown, round_ids
from regretless.fields import VERBS, Verb, fields_where
from regretless.limits import Limits
from regretless.session.base import Session
from regretless.session.call import Answers, Call
from regretless.session.receipts import id_key

EXPIRE = "expire"  # a line that only a log may have: the wait of the round with this id ends now
_SECONDS_PER_RUN = 2e-4  # what a call costs, however few its rows
_VALUES_PER_ERROR = 8  # as large as so many numbers


class Form(NamedTuple):
    """A row's verb, and the fields that it gives."""

    verb: str
    fields: tuple[str, ...]


class Played(NamedTuple):
    """What came of a log. `answers` has an entry for each row, which is None if it was refused."""

    applied: int
    answers: Answers
    warnings: list[str]
    errors: list[dict[str, Any]] | None


class CallLog:
    """Reading one changes nothing. Unless it may `skip`, a wrong verb or field is refused here.

    verb: that of every row, or None where the field `verb` says.
    rows: whether the answers are wanted.
    """

    def __init__(
        self,
        session: Session,
        verb: Verb | None,
        batch: Batch,
        now: float,
        limits: Limits,
        *,
        skip: bool,
        rows: bool,
    ) -> None:
        self.batch = batch
        self.now = now
        self._session, self._limits, self._skip, self._rows = session, limits, skip, rows
        self._forms = list(forms_of(batch, verb))
        self._calls: list[tuple[Verb, Call]] = []  # the rows of each form together, for estimates
        if verb is not None:
            refuse_unknown(batch.columns, session.fields(verb), verb)
        for form, chosen in rows_by_form(self._forms).items():
            try:
                check_form(session, form)
            except Problem as problem:
                if not skip:
                    raise self._located(problem, chosen[0]) from None
                continue
            if form.verb != EXPIRE:
                some = with_fields(batch, form).select(chosen)
                ids = [None] * some.count if "id" in form.fields else None
                call = Call(some, cast(Any, ids), now, limits, rows)
                self._calls.append((cast(Verb, form.verb), call))
        self._expiring = sum(form.verb == EXPIRE for form in self._forms)
        self.writes = bool(self._expiring) or any(session.writes(*one) for one in self._calls)
        self.predicts = any(verb == "predict" for verb, _ in self._calls)
        limits.enforce(
            "max_batch_values", self.reply_values(), "Values in the reply", "Send smaller batches"
        )

    def receipt_keys(self) -> list[bytes]:
        """The keys of the receipts that its ids may have."""
        longest = self._limits.max_id_length
        named = self._session.identified("reward", self.batch, self.now).cells("id")
        ids = (str(given) for given in named if type(given) in (str, int))
        return [id_key(round_id) for round_id in dict.fromkeys(ids) if len(round_id) <= longest]

    def cost(self) -> float:
        """Roughly the seconds that playing it will take."""
        runs = self.batch.count if self._skip else sum(1 for _ in groupby(self._forms))
        seconds: float = self._expiring * self._session.learner.seconds_per_round()
        seconds += sum(self._session.cost(verb, call.batch) for verb, call in self._calls)
        return seconds + runs * _SECONDS_PER_RUN

    def reply_values(self) -> int:
        """Roughly how many values the reply holds."""
        errors = self._skip * _VALUES_PER_ERROR * (self.batch.count + len(self.batch.unread))
        return errors + sum(self._session.reply_values(*called) for called in self._calls)

    def play(self, serve: Callable[[str, Call], Answers]) -> Played:
        """Give `serve` the rows in order. If this raises, the earlier ones have been served."""
        batch, answers, warnings = self.batch, Answers(), dict.fromkeys(self.batch.notes)
        errors = [_error(problem, row) for row, problem in batch.unread.items()]
        total = batch.count + len(batch.unread)
        positions = [row for row in range(total) if row not in batch.unread]
        narrowed = {form: with_fields(batch, form) for form in set(self._forms)}

        def play_rows(form: Form, start: int, stop: int) -> None:
            try:
                served = serve(form.verb, self._call(form, narrowed[form].between(start, stop)))
            except Problem as problem:
                if stop - start == 1:
                    if not self._skip:
                        raise self._located(problem, start) from None
                    errors.append(_error(self._located(problem, start), positions[start]))
                    return
            else:
                for said in served.pop("warnings", ()):
                    warnings.update(dict.fromkeys(said or ()))
                for field, values in served.items() if self._rows else ():
                    column = answers.get(field) or answers.setdefault(field, [None] * total)
                    for row, value in zip(positions[start:stop], values, strict=True):
                        column[row] = value
                return
            play_rows(form, start, middle := (start + stop) // 2)
            play_rows(form, middle, stop)

        start = 0
        for form, run in groupby(self._forms):
            stop = start + sum(1 for _ in run)
            play_rows(form, start, stop)
            start = stop
        if self._rows:
            answers.setdefault("id", [None] * total)
        errors.sort(key=lambda error: error["row"])
        return Played(total - len(errors), answers, list(warnings), errors if self._skip else None)

    def _call(self, form: Form, batch: Batch) -> Call:
        if self._skip:
            check_form(self._session, form)
        if "x" in batch.columns:
            batch.declared = self.batch.declared
        batch = self._session.identified(form.verb, batch, self.now)
        ids = round_ids(batch, self._limits) if "id" in batch.columns else None
        return Call(batch, ids, self.now, self._limits, self._rows)

    def _located(self, problem: Problem, row: int) -> Problem:
        problem.row, problem.__context__ = row, None
        locate(problem, self.batch.lines, are_lines=self.batch.lines is not None)
        return problem


def skips(on_error: str) -> bool:
    if on_error not in ("stop", "skip"):
        raise Invalid(f"on_error must be stop or skip, not {show(on_error)}.")
    return on_error == "skip"


def reading_for(session: Session, verb: Verb | None, limits: Limits) -> Reading:
    reading = session.reading(verb or session.config.feedback_verb, limits)
    return reading if verb else log_reading(reading)


def log_reading(reading: Reading) -> Reading:
    """How to read a file whose lines are calls. Their session is left to judge each call."""
    return replace(reading, fields=frozenset({"verb", *fields_where(lambda field: True)}))


def forms_of(batch: Batch, verb: Verb | None = None) -> Iterator[Form]:
    """Each row's form. A `verb` that is no string stands as its JSON, and a missing one as ""."""
    fields = [field for field in batch.columns if field != "verb"]
    given = (
        [value is not None for value in column] if isinstance(column, list) else repeat(True)
        for column in map(batch.columns.__getitem__, fields)
    )
    named = [verb] * batch.count if verb else batch.cells("verb")
    verbs = (one if type(one) is str else "" if one is None else show(one) for one in named)
    known: dict[tuple[Any, ...], Form] = {}
    for row in zip(verbs, *given, strict=False):
        if row not in known:
            known[row] = Form(
                row[0], tuple(f for f, has in zip(fields, row[1:], strict=True) if has)
            )
        yield known[row]


def rows_by_form(forms: list[Form]) -> dict[Form, list[int]]:
    rows: dict[Form, list[int]] = {}
    for row, form in enumerate(forms):
        rows.setdefault(form, []).append(row)
    return rows


def with_fields(batch: Batch, form: Form) -> Batch:
    return replace(batch, columns={field: batch.columns[field] for field in form.fields})


def check_form(session: Session, form: Form) -> None:
    verb, fields = form
    if verb == EXPIRE:
        refuse_unknown(fields, ("id",), verb)
        if not fields:
            raise Invalid("id is missing; say which round's wait has ended.")
    elif verb in VERBS:
        refuse_unknown(fields, session.fields(verb), verb)
    else:
        fault = f"{show(verb)} is unknown" if verb else "is missing"
        raise WrongVerb(f"verb {fault}; each line names one of {show_all([*VERBS, EXPIRE])}.")


def _error(problem: Problem, row: int) -> dict[str, Any]:
    document = problem.document()
    line = {"line": document["line"]} if "line" in document else {}
    cause = str(document.get("cause", document["detail"]))
    return {"row": row, **line, "code": problem.code, "detail": cause}
