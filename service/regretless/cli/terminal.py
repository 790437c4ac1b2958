"""What the commands that talk to a server print."""

import re
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar
from urllib.parse import unquote

import click

from regretless.errors import Problem
from regretless_client import APIError, Client, RegretlessError, Unauthorized

_Command = TypeVar("_Command", bound=Callable[..., Any])

# A message written for the batch routes names their query parameters.
_QUERY_OPTION = re.compile(
    r"(?<![\w\"])(target|ignore|columns|map|categories|numbers|text|time|delimiter|decimal|dates"
    r"|sheet|index_base)="
    r"([\w%-]*)"
)
_REGRET_KINDS = {"exact": "", "upper_bound": "at most ", "estimate": "about "}


def url_option(command: _Command) -> _Command:
    explanation = "The server. By default REGRETLESS_URL, or else http://127.0.0.1:8000."
    return click.option("--url", metavar="URL", help=explanation)(command)


def connect(url: str | None, timeout: float = 60.0) -> Client:
    try:
        return Client(url, timeout=timeout)
    except ValueError as error:
        raise click.ClickException(printable(str(error))) from None


def printable(text: str) -> str:
    """The text with whatever a terminal might obey, or fail to encode, spelled out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def echo_table(
    columns: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()
) -> None:
    """Print rows under their titles. The columns named in `right` are aligned to the right."""
    lines = [columns, *(list(map(printable, row)) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.rjust(width) if name in right else cell.ljust(width)
            for name, cell, width in zip(columns, line, widths, strict=True)
        )
        click.echo("  ".join(cells).rstrip())


def explain(error: Exception) -> str:
    detail = error.detail if isinstance(error, APIError) else str(error)
    if isinstance(error, Unauthorized):
        detail += " Put the key in REGRETLESS_API_KEY."
    return printable(as_options(detail))


def as_options(text: str) -> str:
    """The text with each query parameter as the command's option, ready to paste into a shell."""

    def option(found: re.Match[str]) -> str:
        value = found[2] and shlex.quote(unquote(found[2]))
        return f"--{found[1].replace('_', '-')} {value}".rstrip()

    return _QUERY_OPTION.sub(option, text)


@contextmanager
def refusals() -> Iterator[None]:
    """End the command with a message, not a traceback."""
    try:
        yield
    except (Problem, RegretlessError) as error:
        raise click.ClickException(explain(error)) from None


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int) or (value.is_integer() and abs(value) < 1e15):
        return f"{int(value):,}"
    return f"{value:,.1f}" if 100 <= abs(value) < 1e15 else f"{value:.4g}"


def regret(counter: Mapping[str, Any]) -> str:
    """The regret, never without the word that says how well it is known."""
    return _REGRET_KINDS.get(counter["regret_kind"], "") + figure(counter["regret"])


def bound(counter: Mapping[str, Any]) -> str:
    if counter["bound"] is None:
        return counter["bound_status"] or "-"
    limited = counter["bound_on"].replace("_", " ")
    return f"{figure(counter['bound'])} on {limited} ({counter['bound_status']})"


def describe_counter(counter: Mapping[str, Any]) -> Iterator[str]:
    rows = {"rounds": figure(counter["rounds"])}
    for key in ("mistakes", "model_errors", "loss", "reward"):
        if counter[key] is not None:
            rows[key.replace("_", " ")] = figure(counter[key])
    if counter["mistakes"] is not None and counter["rounds"]:
        rows["mistakes"] += f" ({counter['mistakes'] / counter['rounds']:.1%})"
    if counter["regret"] is not None:
        rows["regret"] = regret(counter)
        if counter["regret_interval"]:
            rows["regret"] += " (95% interval {} to {})".format(
                *map(figure, counter["regret_interval"])
            )
    if counter["bound_status"]:
        rows["bound"] = bound(counter)
    rows |= {
        key: figure(counter[key]) for key in ("pending", "expired", "cancelled") if counter[key]
    }
    return (printable(f"  {name:<14}{value}") for name, value in rows.items())
