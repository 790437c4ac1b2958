"""A whole session as versioned, checksummed bytes."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from pydantic import ValidationError

from regretless.errors import NoEmbeddingModel, OverLimit, Problem, TooManyOpenRounds, show
from regretless.limits import UNLIMITED, Limits
from regretless.session import codec, upgrades
from regretless.session.base import Session
from regretless.session.config import Config
from regretless.session.kinds import new_session
from regretless.session.saved import Saved, require
from regretless.session.upgrades import FORMAT as FORMAT

_MAGIC = b"RGLS"
_PREFIX = _MAGIC + FORMAT.to_bytes(4, "little")
_DIGEST_BYTES = 32


class Unreadable(Exception):
    """The bytes are not a snapshot of a possible session."""


def dump(session: Session) -> memoryview:
    saved = Saved({"config": session.config.stored()})
    session.dump(saved)
    pieces = codec.pack(saved.values, saved.arrays)
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return codec.join([_PREFIX, digest.digest(), *pieces])


def format_of(data: bytes | memoryview) -> int:
    return int.from_bytes(data[len(_MAGIC) : len(_PREFIX)], "little")


def load(data: bytes | memoryview, limits: Limits) -> Session:
    """Raises `Unreadable`, or `OverLimit`.

    With `UNLIMITED` the bytes are the service's own, and only have to fit together. Under any
    other limits they are an import, and must also pass every check that a new session does.
    """
    if data[: len(_MAGIC)] != _MAGIC:
        raise Unreadable("it does not begin as a snapshot does")
    if not 1 <= (version := format_of(data)) <= FORMAT:
        raise Unreadable(f"it has format {version}, and this release reads up to format {FORMAT}")
    body = memoryview(data)[len(_PREFIX) + _DIGEST_BYTES :]
    if hashlib.sha256(body).digest() != data[len(_PREFIX) : len(_PREFIX) + _DIGEST_BYTES]:
        raise Unreadable("it fails its checksum")
    with distrust():
        saved = parts(data)
        upgrades.snapshot(saved, version)
        return _restore(saved, limits)


def parts(data: bytes | memoryview) -> Saved:
    """What a sound snapshot holds, in its own format."""
    header, arrays = codec.unpack(memoryview(data)[len(_PREFIX) + _DIGEST_BYTES :])
    return Saved(dict(header), arrays)


def _restore(saved: Saved, limits: Limits) -> Session:
    document, own = saved.take("config", dict[str, Any]), limits is UNLIMITED
    config = Config.from_stored(document) if own else Config.from_import(document, limits)
    session = new_session(config, limits)
    session.restore(saved, limits)
    require(not saved.values and not saved.arrays, "it has parts that this release does not know")
    if not own:
        session.verify(limits)
    return session


@contextmanager
def distrust() -> Iterator[None]:
    """Turn what goes wrong while using a snapshot's contents into `Unreadable`."""
    try:
        with np.errstate(all="raise", under="ignore"):
            yield
    except (OverLimit, NoEmbeddingModel):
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
