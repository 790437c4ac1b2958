"""Keys for some sessions only: creating, listing and revoking them."""

import re
import secrets
from contextlib import suppress
from typing import Any

import orjson
from fastapi import APIRouter, Depends, Request, Response
from pydantic import ConfigDict, Field, field_validator

from regretless.errors import Forbidden, KeyReused, UnknownKey
from regretless.features.values import iso_time
from regretless.server.api import incoming, schemas
from regretless.server.api.access import digest_of, new_secret
from regretless.server.api.grants import OPERATOR, Access
from regretless.server.api.openapi import takes
from regretless.server.api.routes import Granted, Running, json_reply
from regretless.server.runtime import lifecycle
from regretless.server.store.keys import StoredKey, valid_keys
from regretless.server.store.records import OUTLIVES_SESSIONS, Chain, Stale, Write
from regretless.session.config import NAME
from regretless.session.validation import Strict

_SESSIONS = re.compile(rf"{NAME.pattern}\*?|\*")
_ID_BYTES = 8
_ID = re.compile(f"[0-9a-f]{{{2 * _ID_BYTES}}}")
_RECEIPTS = "/keys"  # what revocations' replies are remembered under; no session has this name


class KeySpec(Strict):
    model_config = ConfigDict(
        json_schema_extra={"examples": [{"sessions": "acme-*", "access": "rounds", "note": "Acme"}]}
    )

    sessions: str = Field(description="a name, or a prefix followed by *")
    access: Access = Field(description="rounds adds the verbs to read; all adds the rest")
    note: str | None = Field(None, max_length=200, description="whose it is, or what it is for")

    @field_validator("sessions")
    @classmethod
    def _is_a_name_or_prefix(cls, sessions: str) -> str:
        if not _SESSIONS.fullmatch(sessions):
            raise ValueError(
                "give one session's name, or the start of some names followed by *, as in acme-*"
            )
        return sessions

    @field_validator("note")
    @classmethod
    def _is_storable(cls, note: str | None) -> str | None:
        if "\0" in (note or ""):
            raise ValueError("leave out the NUL character")
        return note


async def _operators_only(grant: Granted) -> None:
    """With no keys set nobody is checked, so a key that was made would protect nothing."""
    if grant != OPERATOR:
        raise Forbidden(
            "Keys are managed with one of REGRETLESS_API_KEYS, and this service has none. Set it, "
            "and restart."
        )


router = APIRouter(prefix="/v1/keys", tags=["keys"], dependencies=[Depends(_operators_only)])


@router.post("", status_code=201, response_model=schemas.NewKey, openapi_extra=takes(KeySpec))
async def create_key(request: Request, service: Running) -> Response:
    """Make a key for some sessions. Only its hash is kept, so it is shown this once."""
    spec, retry = await incoming.read_model(request, KeySpec, service.limits)
    # A retry gets the same id, so that it meets its first try on whichever replica.
    unique = secrets.token_bytes() if retry is None else digest_of(retry.stored)
    key = StoredKey(id=unique[:_ID_BYTES].hex(), created_at=service.clock(), **spec.model_dump())
    secret = new_secret()
    try:
        await service.store.keys.add(key, digest_of(secret.encode()))
    except Stale:
        raise KeyReused(
            f"This Idempotency-Key has made the key {key.id}, which cannot be shown again. If its "
            "reply was lost, revoke that key and create another."
        ) from None
    return json_reply(orjson.dumps(_entry(key) | {"key": secret}), 201)


@router.get("", response_model=schemas.Keys)
async def list_keys(request: Request, service: Running) -> Response:
    """The keys that have not been revoked, oldest first, without their secrets."""
    incoming.query(request.scope, ())
    keys = await service.store.read(valid_keys)
    return json_reply(orjson.dumps({"keys": list(map(_entry, keys))}))


@router.delete("/{id}", response_model=schemas.KeyEntry, openapi_extra=takes())
async def revoke_key(id: str, request: Request, service: Running) -> Response:
    """Revoke a key. Every replica refuses it within a second."""
    retry = (await incoming.read(request.scope, request.receive, service.limits)).key
    if (first := await lifecycle.first_reply(service, _RECEIPTS, retry)) is not None:
        return json_reply(first)
    if _ID.fullmatch(id) and (key := await service.store.keys.with_id(id)):
        reply, now = orjson.dumps(_entry(key)), service.clock()
        receipt = Write(Chain(OUTLIVES_SESSIONS))
        lifecycle.remember(receipt, _RECEIPTS, retry, reply, now)
        with suppress(Stale):  # another call has just revoked it
            await service.store.keys.revoke(id, now, receipt)
        return json_reply(reply)
    # The id is not quoted, since it may be the key itself.
    raise UnknownKey("No key has this id, or it has been revoked; GET /v1/keys lists the ids.")


def _entry(key: StoredKey) -> dict[str, Any]:
    return key._asdict() | {"created_at": iso_time(key.created_at)}
