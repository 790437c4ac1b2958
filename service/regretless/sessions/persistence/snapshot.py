"""A whole session as versioned, checksummed bytes.

Imports arrive in this form too, so `load` trusts nothing in it.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from typing import Annotated, Any

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from regretless.errors import OverLimit, Problem, TooManyOpenRounds, show
from regretless.inputs.features.named import Dictionary
from regretless.learners.base import Label
from regretless.learners.kinds import Bandit, Caveat
from regretless.limits import Limits
from regretless.sessions.persistence import codec
from regretless.sessions.state.call import compact_json
from regretless.sessions.state.changes import SessionPatch
from regretless.sessions.state.config import SessionSpec, resolve, validate
from regretless.sessions.state.curve import Curve
from regretless.sessions.state.open_rounds import OpenRound
from regretless.sessions.state.session import Session, Totals

FORMAT = 1
_MAGIC = b"RGLS"
_PREFIX = _MAGIC + FORMAT.to_bytes(4, "little")
_DIGEST_BYTES = 32
_MODEL = "model."

Count = Annotated[int, Field(ge=0, le=2**53)]
Id = Annotated[str, Field(min_length=1, max_length=512)]
Time = Annotated[float, Field(ge=0, le=253e9)]
_Chance = Annotated[float, Field(gt=0, le=1)]
STRICT = ConfigDict(strict=True, allow_inf_nan=False)


class Unreadable(Exception):
    """The bytes are not a snapshot of a possible session."""


class _Header(BaseModel):
    model_config = STRICT | ConfigDict(extra="forbid")

    config: dict[str, Any]
    terms: dict[str, Any]
    totals: tuple[Count, Count, float, Count, Count, Time]
    labels: list[Label]
    arms: list[int | str]
    retired: list[Count]
    caveats: Count
    draws: Count
    dimension: Annotated[int, Field(ge=1)] | None
    named: bool


_KEY: TypeAdapter[str | tuple[str, str, str] | tuple[()]] = TypeAdapter(
    str | tuple[str, str, str] | tuple[()], config=STRICT
)
_OPEN_ROUND: TypeAdapter[tuple[Any, ...]] = TypeAdapter(
    tuple[
        Id,
        Time,
        Time,
        Any,
        int | float | None,
        list[float],
        _Chance | None,
        Count | list[Count] | None,
        float | None,
        tuple[float, float | None] | None,
    ],
    config=STRICT,
)


def dump(session: Session) -> bytes:
    """Changes nothing, so when snapshots are taken has no effect on what is learned."""
    learner, dictionary = session.learner, session.space.dictionary
    header = {
        "config": session.config.document(),
        "terms": session.terms.document(),
        "totals": astuple(session.totals),
        "labels": session.labels.values,
        "arms": session.arms.values,
        "retired": sorted(session.retired),
        "caveats": int(learner.caveats) if isinstance(learner, Bandit) else 0,
        "draws": session.sampler.draws,
        "dimension": session.space.dimension,
        "named": dictionary is not None,
    }
    # One line at a time, so that a large session does not keep the GIL.
    texts = {
        "keys": b"\n".join(
            [compact_json(key) for key in (dictionary.columns if dictionary else ())]
        ),
        "open": b"\n".join([compact_json(_open_fields(opened)) for opened in session.open]),
        "curve": session.curve.lines(),
    }
    arrays = {name: np.frombuffer(text, np.uint8) for name, text in texts.items()}
    pieces = codec.pack(header, arrays | {_MODEL + name: a for name, a in learner.state().items()})
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return b"".join([_PREFIX, digest.digest(), *pieces])


def _open_fields(opened: OpenRound) -> tuple[Any, ...]:
    ticket = np.frombuffer(opened.ticket).tolist() if opened.ticket else []
    return (
        *(opened.id, opened.opened_at, opened.deadline, orjson.Fragment(opened.x), opened.served),
        *(ticket, opened.probability, opened.available, opened.default_reward, opened.held),
    )


def load(data: bytes, limits: Limits) -> Session:
    """Raises `Unreadable`, or `OverLimit`."""
    if data[: len(_MAGIC)] != _MAGIC:
        raise Unreadable("it does not begin as a snapshot does")
    if not data.startswith(_PREFIX):
        version = int.from_bytes(data[len(_MAGIC) : len(_PREFIX)], "little")
        raise Unreadable(f"it has format {version}, and this release reads format {FORMAT}")
    body = memoryview(data)[len(_PREFIX) + _DIGEST_BYTES :]
    if hashlib.sha256(body).digest() != data[len(_PREFIX) : len(_PREFIX) + _DIGEST_BYTES]:
        raise Unreadable("it fails its checksum")
    with distrust():
        fields, arrays = codec.unpack(body)
        return _restore(_Header.model_validate_json(orjson.dumps(fields)), arrays, limits)


@contextmanager
def distrust() -> Iterator[None]:
    """Turn what goes wrong while using a snapshot's contents into `Unreadable`."""
    try:
        with np.errstate(all="raise", under="ignore"):
            yield
    except OverLimit:
        raise
    except TooManyOpenRounds as error:
        raise OverLimit(error.detail, **error.extra) from None
    except ValidationError as error:
        fault = error.errors(include_url=False)[0]
        raise Unreadable(
            f"it is inconsistent: {fault['msg']}, not {show(fault['input'])}"
        ) from None
    except (ValueError, TypeError, LookupError, ArithmeticError, Problem) as error:
        raise Unreadable(f"it is inconsistent: {str(error)[:300]}") from error


def _restore(header: _Header, arrays: dict[str, NDArray[Any]], limits: Limits) -> Session:
    session = Session(resolve(validate(SessionSpec, header.config), limits), limits)
    patch = validate(SessionPatch, header.terms)
    session.terms = session.terms.changed(patch.feedback, patch.history)
    session.check_terms(session.terms)
    session.totals = Totals(*header.totals)
    require(session.totals.mistakes <= session.totals.rounds, "more mistakes than rounds")
    session.sampler.skip(header.draws)
    session.curve = Curve(session.totals.rounds, arrays.pop("curve").tobytes())
    _restore_choices(session, header, limits)
    _restore_space(session, header, arrays.pop("keys").tobytes(), limits)
    for line in arrays.pop("open").tobytes().splitlines():
        session.open.add(_open_round(session, line))
    session.open.check_room(0, 0, limits)
    session.check_size(session.shape(), limits)
    session.reshape(session.shape())
    require(header.caveats <= sum(Caveat), "unknown caveats")
    session.note(Caveat(header.caveats))
    session.learner.load({name.removeprefix(_MODEL): array for name, array in arrays.items()})
    return session


def _restore_choices(session: Session, header: _Header, limits: Limits) -> None:
    limits.enforce("max_classes", len(header.labels), "Classes")
    limits.enforce("max_arms", len(header.arms), "Arms")
    kind = session.learner.kind
    for vocabulary, values, may_grow in (
        (session.labels, header.labels, kind == "classifier" and session.labels.growing),
        (session.arms, header.arms, kind == "bandit"),
    ):
        declared = len(vocabulary)
        require(values[:declared] == vocabulary.values, "declared labels or arms are lost")
        require(may_grow or len(values) == declared, "labels or arms were added")
        for value in values[declared:]:
            vocabulary.add(value)
    session.retired = set(header.retired)
    require(not session.retired or session.retired < set(range(len(session.arms))), "bad retired")


def _restore_space(session: Session, header: _Header, keys: bytes, limits: Limits) -> None:
    space = session.space
    if space.needs.reads in ("point", "nothing"):
        require(not header.named and header.dimension == space.dimension, "it reads no features")
    if header.named:
        require(header.dimension is None and space.dimension is None, "named and positional")
        require(space.needs.dimension == "optional", "these params allow no names")
        dictionary = Dictionary(map(_KEY.validate_json, keys.splitlines()))
        first = space.first_dictionary().columns
        require(first.items() <= dictionary.columns.items(), "declared features are lost")
        space.dictionary = dictionary
    else:
        require(space.dictionary is None, "the names are lost")
        require(space.dimension in (None, header.dimension), "another dimension than declared")
        space.dimension = header.dimension
    limits.enforce("max_features", space.width - space.features.intercept, "Features")


def _open_round(session: Session, line: bytes) -> OpenRound:
    round_id, opened_at, deadline, x, served, ticket, *pulled = _OPEN_ROUND.validate_json(line)
    ticket = np.array(ticket, np.float64).tobytes()
    opened = OpenRound(round_id, opened_at, deadline, compact_json(x), served, ticket, *pulled)
    learner = session.learner
    if isinstance(learner, Bandit):
        low, high = learner.reward_range
        outcomes = (opened.default_reward, *(opened.held or ()))
        require(all(low <= r <= high for r in outcomes if r is not None), "a reward out of range")
        require(opened.probability is not None, "a pull has no probability")
        require(type(served) is int and 0 <= served < len(session.arms), "an unknown arm is open")
        require(opened.held is None or opened.default_reward is not None, "a reward is held idly")
        offered = opened.available or 0
        arms = range(offered) if isinstance(offered, int) else offered
        require(isinstance(arms, range) or arms == sorted(set(arms)), "arms are offered twice")
        require(served in arms and arms[-1] < len(session.arms), "an arm was not on offer")
        return opened
    require(not any(field is not None for field in pulled), "a prediction has a pull's fields")
    if learner.kind == "classifier":
        require(type(served) is int and -1 <= served < len(session.labels), "an unknown class")
    elif served is None:
        require(session.config.needs.vector_field is not None, "nothing was served")
    else:
        require(learner.kind == "regressor", "a number was served in place of a point")
    return opened


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
