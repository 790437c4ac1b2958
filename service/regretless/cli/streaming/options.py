"""The options that say how FILE is read, which `stream` and `predict` share."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, get_args

import click
from pydantic import ValidationError

from regretless.cli.streaming.origin import FORMATS, File
from regretless.errors import InvalidConfig
from regretless.features.batch import DateOrder
from regretless.formats import FileOptions
from regretless.formats.faults import Reject
from regretless.limits import Limits
from regretless.server.settings import LimitSettings

_OPTIONS = (
    click.option("--target", metavar="COLUMN", help="The column to predict, or a bandit's reward."),
    click.option("--ignore", metavar="COLUMNS", multiple=True, help="Columns to leave out."),
    click.option(
        "--columns", metavar="NAMES", help="Names for the columns of a file with no header."
    ),
    click.option(
        "--map", metavar="FIELD:COLUMN", multiple=True, help="As in arm:item,reward:click."
    ),
    click.option(
        "--categories", metavar="COLUMNS", multiple=True, help="Columns that are not numbers."
    ),
    click.option("--numbers", metavar="COLUMNS", multiple=True, help="Columns that are amounts."),
    click.option("--delimiter", metavar="CHARACTER", help="Or tab, or whitespace; else detected."),
    click.option(
        "--decimal", type=click.Choice(["point", "comma"]), help="The mark; else detected."
    ),
    click.option("--dates", type=click.Choice(get_args(DateOrder)), help="For 04/03/2025."),
    click.option("--sheet", metavar="NAME", help="Of a workbook; else the first that fits."),
    click.option(
        "--index-base", type=click.IntRange(0, 1), default=1, help="LIBSVM's first index: 1."
    ),
    click.option(
        "--format", "format_name", type=click.Choice(list(FORMATS)), help="Else detected."
    ),
    click.option("--encoding", metavar="NAME", help="Unless UTF-8, UTF-16 or Windows-1252."),
)


def file_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def open_file(
    path: str, given: dict[str, Any], stack: ExitStack, reject: Reject | None = None
) -> File:
    """`given` holds the values of those options."""
    values: dict[str, Any] = {
        name: (",".join(value) or None) if type(value) is tuple else value
        for name, value in given.items()
        if name in FileOptions.__dataclass_fields__
    }
    options = FileOptions(**values)
    return File(path, given["format_name"], given["encoding"], options, _limits(), stack, reject)


def refuse_undecodable(name: str, given: dict[str, Any]) -> None:
    try:
        json.dumps([name, given], ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InvalidConfig("An option is not valid text in this terminal's encoding.") from None


def _limits() -> Limits:
    """The file is checked here first, so a limit raised on the server is raised here alike."""
    try:
        return LimitSettings()
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidConfig(f"REGRETLESS_{str(fault['loc'][0]).upper()}: {fault['msg']}.") from None
