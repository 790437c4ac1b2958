"""The Python client of Regretless.

with Client("http://127.0.0.1:8000") as client:
    banner = client.session("banner", algorithm="epsilon_greedy", arms=["red", "blue"])
    pull = banner.pull()
    print(banner.reward(pull.id, 1.0).counter.regret)
"""

from . import replies
from ._async import AsyncClient, AsyncSession
from ._client import SessionFields
from ._sync import Client, Session
from .errors import (
    APIError,
    Conflict,
    ConnectionFailed,
    Forbidden,
    Gone,
    InvalidInput,
    NotFound,
    OverLimit,
    PreconditionFailed,
    RegretlessError,
    TooManyRequests,
    Unauthorized,
    Unavailable,
    UnexpectedReply,
    Unsendable,
    UnsupportedMediaType,
)
from .replies import Counter

__all__ = [
    "APIError",
    "AsyncClient",
    "AsyncSession",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "Counter",
    "Forbidden",
    "Gone",
    "InvalidInput",
    "NotFound",
    "OverLimit",
    "PreconditionFailed",
    "RegretlessError",
    "Session",
    "SessionFields",
    "TooManyRequests",
    "Unauthorized",
    "Unavailable",
    "UnexpectedReply",
    "Unsendable",
    "UnsupportedMediaType",
    "replies",
]
