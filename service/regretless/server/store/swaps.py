"""Changing several sessions in one transaction: their names, their links and which exist."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import select, update

from regretless.server.store import tables
from regretless.server.store.records import Link, SessionRow, Stale, Write
from regretless.server.store.statements import Statements


class Move(NamedTuple):
    """A stored session that stays, with this link and new values in these columns of its row."""

    row: SessionRow
    link: Link | None
    columns: dict[str, Any]


@dataclass
class Swap:
    """Whole or absent, and only if each session that is moved or deleted is as its row says.

    The head of each session that moves goes up by one, so that other replicas read it again.
    followers: for some of those sessions, all the incarnations that are known to follow them.
    """

    moves: list[Move] = field(default_factory=list)
    deleted: list[SessionRow] = field(default_factory=list)
    writes: list[Write] = field(default_factory=list)
    followers: dict[int, set[int]] = field(default_factory=dict)

    def apply(self, statements: Statements, cursor: Any) -> None:
        sessions, links = tables.sessions.c, tables.links.c
        # In the writer's order, against deadlock. Names are put aside, since they must stay unique.
        for row in sorted([*self.deleted, *(move.row for move in self.moves)], key=_incarnation):
            this = update(tables.sessions).where(sessions.incarnation == _incarnation(row))
            aside = this.values(head=row.head + 1, name=f"/{_incarnation(row)}")
            if not statements.execute(cursor, aside.where(sessions.head == row.head)).rowcount:
                raise Stale
            cursor.execute(statements.keep_origin, (_incarnation(row),))
        for source, known in self.followers.items():
            query = select(links.incarnation).where(links.source == source, links.position >= 0)
            if {found for (found,) in statements.execute(cursor, query).fetchall()} != known:
                raise Stale
        for row, link, columns in self.moves:
            this = update(tables.sessions).where(sessions.incarnation == _incarnation(row))
            statements.execute(cursor, this.values({"name": row.identity.name} | columns))
            statements.set_link(cursor, _incarnation(row), link)
        for write in self.writes:
            statements.apply(cursor, write)


def _incarnation(row: SessionRow) -> int:
    return row.identity.incarnation
