"""`regretless stream`: learn from a file of any size."""

import json
import re
from contextlib import ExitStack
from typing import Any

import click

from regretless.cli import terminal
from regretless.cli.report import describe_report
from regretless.cli.streaming.backtest import Times
from regretless.cli.streaming.job import Job
from regretless.cli.streaming.options import file_options, open_file, refuse_undecodable
from regretless.cli.streaming.rejects import Rejects
from regretless.cli.streaming.source import Selection
from regretless.errors import InvalidConfig, Problem, show
from regretless.features.bodies import parse_json
from regretless.features.cells import natural_label
from regretless.features.config import Features, Window
from regretless.formats.options import split_names
from regretless_client import RegretlessError, Session

_PATIENCE_SECONDS = 600.0  # a slow learner may spend minutes on one request
_INTERRUPTED = 130
_WINDOW = re.compile(r"(?P<by>.+?):(?P<over>[0-9.]+[a-z]+)(?::(?P<of>.+))?")
_UNLABELLED = re.compile(r": (y|reward) is (missing|nan|NaN)|a missing label|has no label")


@click.command(short_help="Learn from a file of any size, or from standard input.")
@click.argument("path", metavar="FILE")
@click.option("--session", "name", metavar="NAME", required=True, help="Created if it is new.")
@click.option("--algorithm", metavar="NAME", help="For a new session; else chosen by the file.")
@click.option("--params", metavar="JSON", help="""The algorithm's params, as in '{"l2": 0.01}'.""")
@click.option("--labels", metavar="A,B", help="The classes, negative first; else the file's.")
@click.option("--arms", metavar="A,B|K", help="A bandit's arms, or how many; else the file's.")
@click.option("--text", metavar="COLUMNS", multiple=True, help="Columns to split into words.")
@click.option("--time", metavar="COLUMNS", multiple=True, help="Columns of dates or times.")
@click.option(
    "--window", metavar="BY:SPAN[:OF]", multiple=True, help="Recent behaviour: card:1h:amount."
)
@click.option("--clock", metavar="COLUMN", help="The time, for windows; else --event-time.")
@click.option("--dimension", type=click.IntRange(1), help="Make the features positional.")
@click.option("--normalize", type=click.Choice(["none", "unit"]), help="Scale each x to length 1.")
@click.option("--intercept/--no-intercept", default=None, help="Append a constant feature.")
@click.option("--seed", type=click.IntRange(0), help="The session's seed.")
@file_options
@click.option("--event-time", metavar="COLUMN", help="Backtest: when each row happened.")
@click.option("--label-time", metavar="COLUMN", help="Backtest: when its label became known.")
@click.option("--label-delay", metavar="7d|ROWS", help="Backtest: the same, as a fixed delay.")
@click.option("--on-error", type=click.Choice(["stop", "skip"]), help="At a bad line; else stop.")
@click.option("--rejects", metavar="FILE", help="Skip bad lines, and add them to this as NDJSON.")
@click.option("--shuffle", is_flag=True, help="Learn in a random order, set by --seed.")
@click.option("--skip-unlabelled", is_flag=True, help="Leave out rows that have no target.")
@click.option("--skip", type=click.IntRange(0), default=0, help="Rounds to pass over, to resume.")
@click.option(
    "--batch-rows", type=click.IntRange(1), default=5000, help="Most rounds in a request."
)
@terminal.url_option
@click.option("--json", "as_json", is_flag=True, help="Print the counter as JSON.")
def stream(path: str, name: str, url: str | None, skip: int, as_json: bool, **given: Any) -> None:
    """Learn from FILE: CSV, TSV, xlsx, JSON, NDJSON, LIBSVM, npz or Parquet, gzipped or not.

    FILE may be - for standard input. The whole file is checked before anything is learned.
    NDJSON whose lines have a "verb" is played as a log of calls. Lists are comma-separated.
    """
    with terminal.refusals(), ExitStack() as stack:
        refuse_undecodable(name, given)
        client = stack.enter_context(terminal.connect(url, _PATIENCE_SECONDS))
        seed = (given["seed"] or 0) if given["shuffle"] else None
        times, rejects = Times.of(given), _rejects(path, given, stack)
        if times and (skip or seed is not None):
            raise InvalidConfig(
                "A backtest plays every row in order; leave out --shuffle and --skip."
            )
        selection = Selection(
            given["batch_rows"], skip, seed, given["skip_unlabelled"], bool(times)
        )
        job = Job(client, name, _session_fields(path, given), selection, times, rejects)
        try:
            session, counter = job.run(open_file(path, given, stack, rejects), stack)
        except (Problem, RegretlessError, OSError) as error:
            message = terminal.explain(error)
            if _UNLABELLED.search(message) and not (selection.skip_unlabelled or job.sends_calls):
                message += " To leave out such rows, add --skip-unlabelled."
            message += f"\n{_outcome(job, skip, bool(times))}"
            raise click.ClickException(message) from None
        except KeyboardInterrupt:
            click.echo(f"Interrupted. {_outcome(job, skip, bool(times))}", err=True)
            raise click.exceptions.Exit(_INTERRUPTED) from None
        finally:
            if rejects and rejects.places:
                terminal.note(rejects.summary())
        if as_json:
            click.echo(json.dumps(dict(counter)))
            return
        summary = f"{session.name} ({session.info.algorithm}) learned {_learned(job, rejects)}."
        click.echo("\n".join([terminal.printable(summary), *terminal.describe_counter(counter)]))
        _print_report(session)


def _print_report(session: Session) -> None:
    """The file has been learned, so a failure here must not make anyone send it again."""
    try:
        click.echo("\n".join(describe_report(session.report())))
    except RegretlessError as error:
        terminal.note(f"The report could not be read: {terminal.explain(error)}")


def _rejects(path: str, given: dict[str, Any], stack: ExitStack) -> Rejects | None:
    if given["rejects"] and given["on_error"] == "stop":
        raise InvalidConfig("--rejects keeps the lines that are skipped; use --on-error skip.")
    skips = given["rejects"] or given["on_error"] == "skip"
    return Rejects(given["rejects"], path, stack) if skips else None


def _session_fields(path: str, given: dict[str, Any]) -> dict[str, Any]:
    """Only what the user asked for, since an existing session must agree with all of it."""
    features = {key: given[key] for key in ("dimension", "normalize", "intercept")}
    features |= {key: split_names(",".join(given[key])) or None for key in ("text", "time")}
    features |= _window_settings(path, given)
    labels, arms = (list(map(natural_label, split_names(given[key]))) for key in ("labels", "arms"))
    fields = {
        "algorithm": given["algorithm"],
        "params": given["params"] and parse_json(given["params"], "--params"),
        "labels": labels or None,
        "arms": arms[0] if len(arms) == 1 and type(arms[0]) is int else arms or None,
        "features": _present(features) or None,
        "seed": given["seed"],
    }
    return _present(fields)


def _window_settings(path: str, given: dict[str, Any]) -> dict[str, Any]:
    windows, clock = [], given["clock"]
    for text in given["window"]:
        if (parts := _WINDOW.fullmatch(text)) is None:
            raise InvalidConfig(f"--window is {show(text)}; write it as card:1h or card:1h:amount.")
        windows.append(Window(parts["by"], parts["over"], tuple(split_names(parts["of"]))))
    if not windows:
        return {"clock": clock}
    if (clock := clock or given["event_time"]) is None and path != "-":
        raise InvalidConfig("A file's rows all arrive at once, so --window needs --clock COLUMN.")
    settings = Features(windows=tuple(windows), clock=clock)
    # Other ignored columns are never sent. These must be, so the session has to ignore them.
    ignored = [name for name in split_names(",".join(given["ignore"])) if name in settings.windowed]
    return {"windows": settings.document()["windows"], "clock": clock, "ignore": ignored or None}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _learned(job: Job, rejects: Rejects | None = None) -> str:
    progress = job.progress
    rounds = f"{progress.learned:,} round{'s' * (progress.learned != 1)}"
    if job.sends_calls:
        return f"{rounds} from {progress.accepted:,} call{'s' * (progress.accepted != 1)}"
    others = progress.accepted - progress.learned - len(rejects.places if rejects else ())
    return f"{rounds} ({others:,} more had ids already used, or are held)" if others > 0 else rounds


def _outcome(job: Job, skip: int, is_backtest: bool) -> str:
    progress = job.progress
    learned, resume = _learned(job), skip + progress.accepted
    if is_backtest and (progress.accepted or progress.unanswered):
        return (
            f"The session learned {learned}. To go on, run the same command within a day; its ids "
            "make each round count once."
        )
    if progress.unanswered:
        return (
            f"The session learned {learned}, and perhaps the {progress.unanswered:,} of a "
            "request that got no answer. `regretless sessions` will tell which; then go on with "
            f"--skip {resume} or --skip {resume + progress.unanswered}."
        )
    if not progress.accepted:
        return "Nothing was learned."
    return f"The session learned {learned}. To go on from there, use --skip {resume}."
