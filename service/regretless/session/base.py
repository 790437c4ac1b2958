"""What every kind of session does, and what each must supply. No I/O and no clock."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import orjson

from regretless.errors import IdReused, Invalid, InvalidConfig, WrongVerb, show
from regretless.features.batch import Batch, Column, Declared, NamedRows
from regretless.features.embeddings import embedding_seconds
from regretless.features.erasing import Where
from regretless.features.keys import WORD
from regretless.features.reading import Reading
from regretless.features.values import iso_time, to_json
from regretless.features.vocabulary import Vocabulary
from regretless.fields import OPENING_VERBS, Verb, fields_of, verbs_of
from regretless.learners.base import Kind, Label, Listed
from regretless.limits import UNLIMITED, Limits
from regretless.reports.base import Document, Report
from regretless.reports.delays import LabelDelays
from regretless.session.call import Answers, Call, Plan, as_batch, fingerprint
from regretless.session.config import Config
from regretless.session.counter import Counter, Curve, Totals
from regretless.session.events import Event
from regretless.session.pending import OpenRound, OpenRounds
from regretless.session.pipeline import Pipeline
from regretless.session.saved import Saved, require
from regretless.session.terms import SessionPatch, Terms
from regretless.session.validation import validate

_SECONDS_PER_BYTE = 5e-9  # copying a model that changes its shape
_SECONDS_PER_OPEN_BYTE = 1e-7  # reading an open round's JSON again
_NEAR = 0.8  # of a limit
_FEWEST_ROUNDS, _MOST_ROUNDS = 10, 250  # between two refreshes of the quality
_FEW_CHOICES = 16  # for which a short body cannot be much work


_R = TypeVar("_R", bound=Report)


class Outline(NamedTuple):
    """A copy of the names that a session's log refers to by index."""

    labels: Vocabulary
    arms: Vocabulary
    retired: frozenset[int]
    dimension: int | None


class Session(ABC):
    """A model, the rounds that wait for feedback, and the counter and report of those that had it.

    `check` refuses a call or plans it, and changes nothing. `apply` carries out the plan and
    leaves what it did in `events`, from which `replay` does the same again.
    """

    kind: ClassVar[Kind]
    round_class: ClassVar[type[OpenRound]]
    measure: ClassVar[str] = "loss"  # by which a challenger is compared with its source
    seconds_per_row: ClassVar[float] = 1e-5  # besides the learner's own

    def __init__(self, config: Config, limits: Limits, choices: Vocabulary | None = None) -> None:
        self.config = config
        self.choices = Vocabulary() if choices is None else choices
        self.pipeline = Pipeline(config, limits, self.choices)
        self.learner, self.space = self.pipeline.learner, self.pipeline.space
        self.windows = self.space.windows
        self.open: OpenRounds[Any] = OpenRounds()
        self.totals, self.curve = Totals(), Curve()
        self.reporter: Any = self.new_reporter(0)
        self.delays = LabelDelays()
        self._quality: bytes | None = None
        self._quality_due = _FEWEST_ROUNDS
        self.events: list[Event] = []
        self.terms = config.terms
        self._fields = {v: fields_of(v, self.kind, config.needs) for v in verbs_of(self.kind)}
        if limits is not UNLIMITED:
            self.check_terms(config.terms)

    @property
    def nbytes(self) -> int:
        """Roughly the memory held, which is also about the size of a snapshot."""
        parts = self.pipeline, self.windows, self.open, self.curve, self.reporter, self.delays
        return sum(part.nbytes for part in parts)

    # Serving

    def fields(self, verb: Verb) -> frozenset[str]:
        """The fields that `verb` takes here. Raises `WrongVerb` if it takes no such call."""
        if verb not in self._fields:
            *first, last = self._fields
            right = f"{', '.join(first)} and {last}"
            raise WrongVerb(f"{self.config.algorithm} is a {self.kind}: use {right}, not {verb}.")
        return self._fields[verb]

    @abstractmethod
    def check(self, verb: str, call: Call) -> Plan: ...

    def apply(self, plan: Plan) -> Answers:
        self.pipeline.adopt(plan.encoded)
        return plan.change()

    def serve(self, verb: str, call: Call) -> Answers:
        declared = call.batch.declared and self.space.unmet(call.batch.declared)
        if not declared:
            return self.apply(self.check(verb, call))
        # The batch is read under its declarations, which stay only if it is accepted and stored.
        self.space.read_by(self.config.features.adding(declared))
        try:
            plan = self.check(verb, call)
        finally:
            self.space.read_by(self.config.features)
        if self.writes(verb, call) and plan.encoded and plan.encoded.dimension is None:
            self.declare(declared, call.now)
        return self.apply(plan)

    def identified(self, verb: str, batch: Batch, now: float) -> Batch:
        """The batch, with an id for each row that names its round in another way, as by a unit."""
        return batch

    def too_late(self, verb: str, call: Call) -> dict[int, dict[str, Any]]:
        """The answers of the rows whose round has ended, where that is not the caller's fault."""
        return {}

    def writes(self, verb: str, call: Call) -> bool:
        return verb != "predict" or call.ids is not None

    def cost(self, verb: str, batch: Batch) -> float:
        """Roughly the seconds that serving this batch will take."""
        per_row: float = self.seconds_per_row + self.learner.seconds_per_round()
        copied = self.nbytes if self._copies(verb, batch) else 0
        seconds = batch.count * per_row + copied * _SECONDS_PER_BYTE
        if len(self.choices) > _FEW_CHOICES and type(x := batch.columns.get("x")) is list:
            seconds += self._weighing_cost(sum(map(len, map(to_json, x))))
        if self.config.features.embed:
            seconds += self.embedding_cost(*_embedded_in(batch))
        if verb not in OPENING_VERBS and "id" in batch.columns and len(self.open):
            named = (self.open.get(str(round_id)) for round_id in batch.cells("id"))
            seconds += sum(self.settling_cost(opened) for opened in named if opened)
        return seconds

    def settling_cost(self, opened: Any) -> float:
        """Roughly the seconds that it takes to read an open round again, however short its id."""
        reading = opened.nbytes * _SECONDS_PER_OPEN_BYTE + self.embedding_cost(1, len(opened.x))
        return float(reading + self._weighing_cost(len(opened.x)))

    def embedding_cost(self, texts: int, characters: int) -> float:
        return embedding_seconds(texts, characters) if self.config.features.embed else 0.0

    def _weighing_cost(self, json_bytes: int) -> float:
        """Each feature may have, or bring, a weight for every class or arm."""
        return json_bytes * len(self.choices) * _SECONDS_PER_BYTE

    def reply_values(self, verb: str, call: Call) -> int:
        """Roughly how many values the reply to this call holds."""
        return 4 * call.batch.count if call.rows or call.ids or verb != "update" else 0

    def shared_reply(self, verb: str, answers: Answers) -> dict[str, Any]:
        """The fields of a reply that are given once, however many rounds it has."""
        return {}

    def opened_with(self, opened: Any) -> dict[str, Any]:
        """The fields that feedback may restate, as they were when the round was opened."""
        return {"x": opened.features()}

    def feedback_parts(self, verb: str, batch: Batch, row: int) -> dict[str, Any] | None:
        """Where feedback may come in parts, those in this unchecked row, named as `opened_with`
        names the ones that a round holds. A repeat may have any of its round's parts."""
        return None

    def check_same_features(self, opened: OpenRound, x: Any, row: int) -> None:
        stored = opened.features()
        if self.space.dimension is not None and type(x) is not type(stored):
            stored, x = _non_zeros(stored), _non_zeros(x)
        if fingerprint(stored) != fingerprint(x):
            raise IdReused(
                f"x differs from the x that opened the round {show(opened.id)}; leave it out, "
                "or use a new id.",
                row=row,
            )

    def log(self, verb: str, now: float, batch: Batch, learned: int = 0) -> None:
        self.events.append(Event(verb, now, self.totals.rounds - learned, batch))
        if verb == "predict":
            self.open.number(batch.cells("id"), self.rounds_opened - batch.count)

    def log_update(
        self, call: Call, late: Mapping[int, OpenRound], columns: dict[str, Column]
    ) -> None:
        """Log what an `update` has learned. `late` holds the rounds that were open, by row."""
        count = call.batch.count
        if call.ids:
            columns["id"] = call.ids
        if late:
            columns["opened_at"] = [late[r].opened_at if r in late else None for r in range(count)]
        self.log("update", call.now, Batch(count, columns), learned=count)
        self.delays.record(count, self._delays(count, late) if late else {})

    def _delays(self, count: int, late: Mapping[int, OpenRound]) -> dict[int, int]:
        """The rounds opened since each of these, when its row came. Each other row opened one."""
        before = self.rounds_opened - (count - len(late))
        return {
            row: max(before + row - earlier - opened.opened_before - 1, 0)
            for earlier, (row, opened) in enumerate(late.items())
            if opened.opened_before is not None
        }

    def replay(self, event: Event, limits: Limits = UNLIMITED) -> None:
        """Do again what an event records, without drawing or reading a clock. It is logged again.

        With `limits`, it comes from another session's log, and is checked as a new call is.
        """
        verb, now, _, batch = event
        if verb in ("expire", "cancel"):
            self.drop(verb, batch.cells("id"), now)
        elif verb == "declare":
            self.declare(Declared(batch.cells("roles")[0], batch.cells("dates")[0]), now)
        elif verb == "labels":
            self.add_labels(batch.cells("add")[0], now, limits)
        elif verb == "windows":
            if (taken := self.windows.take_over(batch)).count:
                self.log("windows", now, taken)
        elif verb == "terms":
            terms = Terms(**{name: batch.cells(name)[0] for name in batch.columns})
            self.set_terms(terms if limits is UNLIMITED else self._applicable(terms), now)
        else:
            ids = batch.cells("id") if "id" in batch.columns else None
            self.apply(self.check_logged(verb, Call(batch, ids, now, limits, rows=False)))
            if ids and "importance" in batch.columns:
                self.open.set_importance(ids, batch.cells("importance"))

    def check_logged(self, verb: str, call: Call) -> Plan:
        """`check` for an event, whose columns also say what came of the call."""
        if verb not in self._fields:
            raise ValueError(f"the log holds an event of the unknown kind {verb!r}")
        return self.check(verb, call)

    # Counting

    @property
    def rounds_opened(self) -> int:
        return self.totals.rounds + len(self.open) + self.totals.expired + self.totals.cancelled

    def counter(self) -> Counter:
        tally, totals = self.learner.tally(), self.totals
        return {
            "rounds": totals.rounds,
            "mistakes": None,
            "model_errors": tally.model_errors,
            "loss": tally.loss,
            "reward": None,
            "regret": tally.regret,
            "regret_kind": tally.regret_kind,
            "regret_against": tally.regret_against,
            "regret_interval": tally.regret_interval,
            "bound": tally.bound,
            "bound_on": tally.bound_on,
            "bound_status": tally.bound_status,
            "delay_penalty": tally.delay_penalty,
            "opened": self.rounds_opened,
            "pending": len(self.open),
            "expired": totals.expired,
            "cancelled": totals.cancelled,
        }

    def each_row(self, call: Call) -> Iterator[int]:
        """The rows of a call, noting the counter after each where the call asks for that."""
        for row in range(call.batch.count):
            yield row
            if call.counters is not None:
                call.counters.append(self.counter())

    def learning_runs(
        self,
        count: int,
        now: float,
        cuts: Collection[int] = (),
        counters: list[Counter] | None = None,
    ) -> Iterator[tuple[int, int]]:
        """Split `count` rounds at `cuts` and at the curve's points, counting each run once done.

        With `counters`, every round is a run, and the counter after it is added there.
        """
        if counters is not None:
            cuts = range(count)
        totals, curve = self.totals, self.curve
        before = totals.rounds
        curve.make_room(before + count)
        marks = range(curve.stride - before % curve.stride, count, curve.stride)
        start = 0
        for stop in sorted({*marks, *cuts, count} - {0}) if count > 1 else (count,):
            yield start, stop
            totals.rounds, totals.learned_at, start = before + stop, now, stop
            if totals.rounds % curve.stride == 0:
                curve.add(now, self.counter())
            if counters is not None:
                counters.append(self.counter())

    # Rounds that end without feedback of their own

    def pass_deadlines(self, now: float, most: int) -> list[OpenRound]:
        """End up to `most` rounds whose wait is over, in deadline order, and return them."""
        due: list[OpenRound] = self.open.take_due(now, most)
        self.end_waits(due, now)
        return due

    def end_waits(self, due: list[OpenRound], now: float) -> None:
        for teaches, group in groupby(due, lambda opened: opened.teaches_at_deadline):
            if teaches:
                self.learn_at_deadline(list(group), now)
            else:
                self.drop("expire", [opened.id for opened in group], now)

    @abstractmethod
    def learn_at_deadline(self, due: list[Any], now: float) -> None:
        """Learn from these rounds' defaults, or from the feedback that they hold."""

    def drop(self, verb: str, ids: list[str], now: float) -> None:
        """`expire` or `cancel` these rounds, where they are open, and learn nothing."""
        closed = [opened for opened in map(self.open.get, ids) if opened is not None]
        if not closed:
            return
        for opened in closed:
            self.open.close(opened)
        if verb == "expire":
            self.totals.expired += len(closed)
        else:
            self.totals.cancelled += len(closed)
        self.unanswered(closed)
        self.log(verb, now, Batch(len(closed), {"id": [opened.id for opened in closed]}))

    def unanswered(self, closed: list[Any]) -> None:  # noqa: B027
        """Take note of rounds that have expired or been cancelled."""

    # Settings

    def check_terms(self, terms: Terms) -> None:
        """Refuse what this session cannot follow. A kind that takes a term checks and clears it."""
        if terms.default_reward is not None or terms.rewards != "first":
            term = "rewards" if terms.default_reward is None else "default_reward"
            raise InvalidConfig(f"feedback.{term} is for bandits and rankers; leave it out.")
        if terms.default_label is not None:
            raise InvalidConfig(
                "feedback.default_label is for classifiers and regressors; leave it out."
            )
        if terms.threshold is not None:
            raise InvalidConfig(
                "threshold is for a classifier that gives probabilities, such as auto_classifier "
                "or logistic; leave it out."
            )

    def patch(self, patch: SessionPatch, now: float, limits: Limits) -> None:
        if patch.labels is not None:
            raise InvalidConfig(f"{self.config.algorithm} predicts no classes; leave out labels.")
        terms = self.terms.patched(patch)
        self.check_terms(terms)
        self.set_terms(terms, now)

    def set_terms(self, terms: Terms, now: float) -> None:
        self.terms = terms
        self.log("terms", now, Batch(1, {name: [value] for name, value in asdict(terms).items()}))

    def declare(self, declared: Declared, now: float) -> None:
        """Add to `features` what the session has not met."""
        if declared := self.space.unmet(declared):
            self.config = replace(self.config, features=self.config.features.adding(declared))
            self.space.read_by(self.config.features)
            self.log(
                "declare", now, Batch(1, {"roles": [declared.roles], "dates": [declared.dates]})
            )

    def add_labels(self, labels: list[Label], now: float, limits: Limits) -> None:  # noqa: B027
        """Take those that it lacks, if it can: a fork replays this whatever its algorithm."""

    def change_arms(self, add: list[Any], retire: list[Any], now: float, limits: Limits) -> None:
        raise WrongVerb(f"{self.config.algorithm} is not a bandit, so it has no arms to change.")

    def inherit(self, source: Any, limits: Limits) -> None:
        """Give an untrained session the settings that another of its sort has come to."""
        if self.terms != (terms := self._applicable(source.terms)):
            self.set_terms(terms, source.totals.learned_at)

    # The report

    @abstractmethod
    def new_reporter(self, rounds_before: int) -> Report:
        """An empty report. The session records in it every round that it learns."""

    def report_options(self) -> dict[str, Any]:
        """What this kind's `Report.document` and `Report.quality` need to know of the session."""
        return {}

    def report(self, window: int, threshold: float | None, limits: Limits) -> Document:
        options = self.report_options()
        if threshold is not None:
            if not self.config.needs.probabilities:
                raise Invalid(
                    "threshold is for a classifier that gives probabilities, such as "
                    "auto_classifier or logistic; leave it out."
                )
            options["threshold"] = threshold
        document: Document = self.reporter.document(window=window, **options)
        if "update" in self._fields:
            document["lifetime"]["label_delay"] = self.delays.lifetime()
            document["recent"]["label_delay"] = self.delays.recent(window)
        document["warnings"] += [*self._feature_warnings(), *self._limit_warnings(limits)]
        return document | {"counter": self.counter()}

    def quality(self) -> bytes | None:
        """The report in brief, as JSON. Every write stores it, so it is only seldom refreshed."""
        ended = self.totals.rounds + self.totals.expired + self.totals.cancelled
        if ended >= self._quality_due:
            quality = self.reporter.quality(**self.report_options())
            quality["warnings"] += len(self._feature_warnings())
            self._quality = bytes(memoryview(orjson.dumps(quality)))  # orjson's has spare room
            self._quality_due = ended + max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, ended // 4))
        return self._quality

    def reporter_of(self, kind: type[_R]) -> _R:
        """The reporter, begun afresh if need be: experts' rounds may be of either of two kinds."""
        if not isinstance(self.reporter, kind):
            self.reporter = kind(self.reporter.rounds_before + self.reporter.rounds)
        return cast(_R, self.reporter)

    def saved_reporter(self, saved: Saved) -> Report:
        """An empty reporter of the kind that was saved."""
        return self.new_reporter(self.totals.rounds)

    def _feature_warnings(self) -> list[str]:
        rounds = self.totals.rounds + len(self.open)
        return [*self.space.warnings(rounds), *self.windows.warnings(rounds)]

    def _limit_warnings(self, limits: Limits) -> Iterator[str]:
        settle = "Settle or cancel some, shorten feedback.wait_seconds"
        shrink = "Fork the session with features.hash_after or features.ignore"
        usage = [
            ("max_open_rounds", len(self.open), "open rounds", settle),
            ("max_open_bytes", self.open.nbytes, "bytes of open rounds", settle),
        ]
        if self.space.dictionary is not None:  # or the features cannot grow
            usage.append(("max_features", self.space.width, "features", shrink))
            usage.append(("max_model_bytes", self.pipeline.most_bytes, "bytes of model", shrink))
        if self.config.arms is not None:
            usage.append(("max_arms", len(self.choices), "arms", "Start a new session"))
        elif self.choices.growing:
            usage.append(("max_classes", len(self.choices), "classes", "Merge rare labels"))
        for limit, amount, noun, remedy in usage:
            if amount >= _NEAR * (allowed := getattr(limits, limit)):
                yield (
                    f"The session has {amount:,} {noun}, near the limit of {allowed:,}. {remedy}, "
                    f"or raise REGRETLESS_{limit.upper()}."
                )

    # Reading

    def model(self) -> dict[str, Any]:
        return self.pipeline.document() | {"counter": self.counter()}

    def describe(self) -> dict[str, Any]:
        document = self.config.document() | self.terms.document()
        document["features"]["dimension"] = self.space.dimension
        guarantee = self.learner.guarantee()
        return document | {"retired_arms": None, "guarantee": guarantee, "counter": self.counter()}

    def learning_curve(self) -> dict[str, Any]:
        counter, points = self.counter(), self.curve.points()
        if counter["rounds"] % self.curve.stride:
            points.append({"time": self.totals.learned_at, **counter})
        return {"points": [p | {"time": iso_time(p["time"])} for p in points], "counter": counter}

    def columns(self) -> dict[str, Any]:
        """What a program needs besides `describe` to read a file as this session would."""
        kinds = {name: self.space.kind_of(name) for name in self.space.names}
        known = {"columns": kinds, "fields": self.space.fields()}
        return known | {"open_labels": self.choices.growing, "counter": self.counter()}

    def reading(self, verb: Verb, limits: Limits) -> Reading:
        """What the reader of a file that is meant for this session needs to know."""
        features = self.config.features
        return Reading(
            verb=verb,
            fields=self.fields(verb),
            reads=self.config.needs.reads,
            dimension=self.space.dimension,
            text=frozenset((*features.text, *features.embed)),
            categories=frozenset(features.categories).union(features.having("categories")),
            times=frozenset(features.time).union(features.having("time")),
            ignored=frozenset(features.ignore),
            windowed=features.windowed,
            by_arrival=bool(features.windows) and features.clock is None,
            dates=features.dates,
            nulls=self.space.reads_nulls,
            kind_of=self.space.kind_of,
            names=self.space.names,
            limits=limits,
        )

    def outline(self) -> Outline:
        return Outline(Vocabulary(), Vocabulary(), frozenset(), self.space.dimension)

    @classmethod
    @abstractmethod
    def listed_fields(cls, config: Config) -> list[str]:
        """What a round has in the history, besides its number, id and times."""

    @classmethod
    def listed(cls, config: Config, outline: Outline, batch: Batch) -> Answers:
        """Those fields for the rows of a learning event."""
        return {field: batch.cells(field) for field in cls.listed_fields(config)}

    def listed_open(self, opened: Any) -> dict[str, Any]:
        """What an open round has in a listing, besides its id and times."""
        return self.opened_with(opened)

    def opening(self, opened: OpenRound) -> list[Event]:
        """The events whose replay would open this round again, as it now stands."""
        verb, fields = self.opened_by(opened)
        if self.windows.each:
            fields |= {"windows": orjson.loads(opened.windows), "joins": False}
        batches = {verb: as_batch(("id", *fields), [(opened.id, *fields.values())])}
        if (row := opened.holding()) is not None:
            batches["hold"] = as_batch(opened.HOLD, [row])
        return [Event(verb, opened.opened_at, self.totals.rounds, b) for verb, b in batches.items()]

    @abstractmethod
    def opened_by(self, opened: Any) -> tuple[str, dict[str, Any]]:
        """The verb of the event that opened a round, and its fields besides the id."""

    # Erasing

    def forget(self, where: Where) -> bool:
        """Take a value out of a state whose rounds cannot be replayed. True if anything changed.

        Whatever a session keeps under a value's name is forgotten here, or in an override. An
        erasure calls this on each snapshot before the first round that has the value, so it must
        not change what is learned from other rounds.
        """
        changed = self.space.erase(where)
        for field, (mark, name) in where.own_endings() if changed else ():
            if mark == WORD:
                self.learner.forget_word(field, name)
        return changed

    # Saving

    def dump(self, saved: Saved) -> None:
        """Changes nothing, so when snapshots are taken has no effect on what is learned."""
        space, keys = self.space.dump()
        saved.values |= {
            "terms": self.terms.document(),
            "totals": asdict(self.totals),
            "choices": self.choices.values,
            "space": space,
        }
        saved.put_text("keys", keys)
        # One line at a time, so that a large session does not keep the GIL.
        saved.put_text("open", b"\n".join([opened.to_json() for opened in self.open]))
        saved.put_text("curve", self.curve.lines())
        saved.put_arrays("windows", self.windows.dump())
        saved.put_arrays("model", self.learner.state())
        saved.put_arrays("report", self.reporter.dump())
        saved.put_arrays("delays", self.delays.dump())

    def restore(self, saved: Saved, limits: Limits) -> None:
        """The inverse of `dump`, on a new session. Raises `ValueError` if the parts do not fit."""
        terms = saved.take("terms", dict[str, Any])
        if limits is not UNLIMITED:
            validate(SessionPatch, terms)
        self.terms = Terms.of(terms)
        self.totals = saved.take("totals", Totals)
        require(self.totals.mistakes <= self.totals.rounds, "more mistakes than rounds")
        self.curve = Curve(self.totals.rounds, saved.take_text("curve"))
        choices, declared = saved.take("choices", Listed[Label]), len(self.choices)
        require(choices[:declared] == self.choices.values, "declared labels or arms are lost")
        may_grow = self.choices.growing or self.config.needs.labels == "open"
        require(may_grow or len(choices) == declared, "labels or arms were added")
        for choice in choices[declared:]:
            self.choices.add(choice)
        self.space.restore(saved.take("space", dict[str, Any]), saved.take_text("keys"), limits)
        for line in saved.take_text("open").splitlines():
            self.open.add(self.round_class.from_json(line))
        self.open.check_room(0, 0, limits)
        self.windows.restore(saved.take_arrays("windows"))
        self.pipeline.check_size(self.pipeline.shape(), limits)
        self.pipeline.reshape(self.pipeline.shape())
        self.learner.load(saved.take_arrays("model"))
        self.reporter = self.saved_reporter(saved)
        if arrays := saved.take_arrays("report"):  # format 1 had none, so one begins now
            self.reporter.restore(arrays, len(self.choices))
        if arrays := saved.take_arrays("delays"):  # nor did format 2 have these
            self.delays.restore(arrays)
        covered = self.reporter.rounds_before + self.reporter.rounds
        require(covered == self.totals.rounds, "the report's rounds are not the session's")

    @abstractmethod
    def verify(self, limits: Limits) -> None:
        """Raise `ValueError` or a `Problem` if a state restored from outside is impossible."""

    @abstractmethod
    def sample_opening(self, x: Any) -> tuple[Verb, dict[str, Any]]:
        """A valid call that opens a round, for trying an imported session."""

    @abstractmethod
    def sample_feedback(self, opened: Any, x: Any, magnitude: float) -> dict[str, Any]:
        """The fields of valid feedback for an open round. `x` is a valid vector."""

    def _copies(self, verb: str, batch: Batch) -> bool:
        """Whether serving this batch may copy the whole model."""
        return False

    def _applicable(self, terms: Terms) -> Terms:
        """The terms of a session with another algorithm, less those that mean nothing here."""
        return terms


def _embedded_in(batch: Batch) -> tuple[int, int]:
    """At most how many texts an unchecked batch has to embed, and about how many characters."""
    texts, characters = batch.count, 0
    for name in ("x", "candidates", "slots"):
        column = batch.columns.get(name)
        if isinstance(column, NamedRows):
            characters += column.nbytes
        elif isinstance(column, list):
            characters += sum(map(len, map(to_json, column)))
            texts += sum(len(one) for one in column if name != "x" and isinstance(one, list))
    return texts, characters


def _non_zeros(x: Any) -> Any:
    if isinstance(x, list):
        x = {str(position): value for position, value in enumerate(x)}
    return {key: value for key, value in x.items() if value != 0} if isinstance(x, dict) else x
