"""What a key may do: which routes it may call, and which sessions it may name or see."""

import re
from typing import Any, Literal, NamedTuple, get_args

import orjson

from regretless.errors import Forbidden, NotFollowing, Problem, Unavailable, UnknownSession, show
from regretless.fields import Verb

GRANT = "regretless.grant"  # the caller's `Grant`, in a request's scope

Access = Literal["read", "rounds", "all"]
# Each allows all that those before it do. An operator has one of REGRETLESS_API_KEYS.
_RANKS = {access: rank for rank, access in enumerate((*get_args(Access), "operator"))}
_VERBS = "|".join(get_args(Verb))

# The access that each route needs, by its method and what follows /v1/sessions/NAME. A route that
# is in neither table is for operators, so one that is forgotten here stays closed. Before you list
# a route, have it `check` any other name that it takes, and `veil` any that it gives.
_SESSION_ROUTES = {
    "read": (
        "GET (/(model|columns|curve|report|rounds|export|compare|personalizer/.*))?",
        "POST /(predict|predict/batch|audit|evaluate)",  # a predict with an id is refused later
    ),
    "rounds": (f"POST /(({_VERBS})(/batch)?|events|personalizer/.*)",),
    "all": (
        "PUT (/personalizer/.*)?",
        "PATCH (/arms)?",
        "DELETE (/rounds|/rounds/.*|/personalizer/.*)?",
        "POST /(fork|promote|erase)",
    ),
}
_OTHER_ROUTES = {
    "read": ("GET /(v1/algorithms|v1/sessions|metrics|openapi.json|dashboard/access)",),
    "all": ("POST /(v1/sessions|v1/sessions/import|dashboard/columns|dashboard/rounds)",),
}


def _one_pattern(routes: dict[str, Any]) -> re.Pattern[str]:
    """Its `lastgroup` is the least access that allows the route."""
    groups = (f"(?P<{access}>{'|'.join(patterns)})" for access, patterns in routes.items())
    return re.compile("|".join(groups), re.DOTALL)


def _needs(routes: re.Pattern[str], method: str, path: str) -> str:
    route = routes.fullmatch(f"{'GET' if method == 'HEAD' else method} {path}")
    return "operator" if route is None else str(route.lastgroup)


_IN_SESSION, _ELSEWHERE = _one_pattern(_SESSION_ROUTES), _one_pattern(_OTHER_ROUTES)
# Worked out once, since single calls are many and cheap.
_VERB_NEEDS = {verb: _needs(_IN_SESSION, "POST", f"/{verb}") for verb in get_args(Verb)}
_SESSIONS, _IMPORT = "/v1/sessions/", "/v1/sessions/import"
_QUOTED = re.compile(r'"([^"\s]+)"?')  # a long name is cut short, and loses its last quote


class Grant(NamedTuple):
    """A key's rights.

    sessions: one name, or a prefix followed by `*`.
    access: an `Access`, or `operator`.
    id: a stored key's.
    """

    sessions: str
    access: str
    id: str | None = None

    @property
    def is_scoped(self) -> bool:
        return self.sessions != "*"

    @property
    def read_only(self) -> bool:
        return self.access == "read"

    def covers(self, name: str) -> bool:
        own = self.sessions
        return name.startswith(own[:-1]) if own[-1] == "*" else name == own

    def check(self, *names: str | None) -> None:
        """Refuse a name outside its sessions, in the same words whether or not that exists."""
        if not all(name is None or self.covers(name) for name in names):
            raise self._outside()

    def check_route(self, method: str, path: str) -> None:
        """Refuse a session in the path that is not its own, or a route that needs more access."""
        if self.access == "operator":
            return
        if path.startswith(_SESSIONS) and (path != _IMPORT or method != "POST"):
            name, slash, route = path.removeprefix(_SESSIONS).partition("/")
            if not self.covers(name):
                raise self._outside()
            needed = _VERB_NEEDS.get(route) if method == "POST" else None
            needed = needed or _needs(_IN_SESSION, method, slash + route)
        else:
            needed = _needs(_ELSEWHERE, method, path)
        if _RANKS[needed] > _RANKS[self.access]:
            raise _too_little(self.access, needed, f"{method} {show(path)}")

    def prefix(self) -> str:
        """What a generated name must begin with."""
        if not self.sessions.endswith("*"):
            raise Forbidden(f"This key is only for {self._in_words()}; send that as name.")
        return self.sessions[:-1]

    def veil(self, reply: bytes) -> bytes:
        """A reply about sessions, less the names of followers and sources that are not its own."""
        if not self.is_scoped:
            return reply
        document = orjson.loads(reply)
        for session in document.get("sessions", [document]):
            if "followers" in session:
                session["followers"] = list(filter(self.covers, session["followers"]))
            if session.get("following") and not self.covers(session["following"]):
                session["following"] = None
        return orjson.dumps(document)

    def veil_problem(self, problem: Problem) -> None:
        """Take such names out of a refusal. These kinds quote nothing else that a caller sent."""
        if self.is_scoped and isinstance(problem, Unavailable | UnknownSession | NotFollowing):
            problem.detail = _QUOTED.sub(
                lambda quoted: quoted[0] if self.covers(quoted[1]) else "(hidden)", problem.detail
            )

    def _outside(self) -> Forbidden:
        return Forbidden(f"This key is only for {self._in_words()}, and this call names another.")

    def _in_words(self) -> str:
        if self.sessions.endswith("*"):
            return f"sessions whose names begin with {show(self.sessions[:-1])}"
        return f"the session {show(self.sessions)}"


OPERATOR = Grant("*", "operator")
READER = Grant("*", "read")
KEYLESS = Grant("*", "all")  # where the service has no keys


def _too_little(access: str, needed: str, call: str) -> Forbidden:
    if needed == "operator":
        return Forbidden(
            f"{call} is not a route for this key; /docs lists the routes, and /v1/keys needs one "
            "of REGRETLESS_API_KEYS."
        )
    may = "read" if access == "read" else "read and play rounds"
    return Forbidden(f"This key may only {may}, and {call} needs one with the access {needed}.")
