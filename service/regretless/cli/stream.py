"""`regretless stream`: learn from a file of any size."""

import json
import re
from contextlib import ExitStack
from typing import Any

import click

from regretless.cli import terminal
from regretless.cli.report import describe_report
from regretless.cli.streaming.job import Job, Progress
from regretless.cli.streaming.options import file_options, open_file, refuse_undecodable
from regretless.cli.streaming.source import Selection
from regretless.errors import Problem
from regretless.features.bodies import parse_json
from regretless.features.cells import natural_label
from regretless.formats.options import split_names
from regretless_client import RegretlessError, Session

_PATIENCE_SECONDS = 600.0  # a slow learner may spend minutes on one request
_INTERRUPTED = 130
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
@click.option("--dimension", type=click.IntRange(1), help="Make the features positional.")
@click.option("--normalize", type=click.Choice(["none", "unit"]), help="Scale each x to length 1.")
@click.option("--intercept/--no-intercept", default=None, help="Append a constant feature.")
@click.option("--seed", type=click.IntRange(0), help="The session's seed.")
@file_options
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
    Lists are comma-separated.
    """
    with terminal.refusals(), ExitStack() as stack:
        refuse_undecodable(name, given)
        client = stack.enter_context(terminal.connect(url, _PATIENCE_SECONDS))
        seed = (given["seed"] or 0) if given["shuffle"] else None
        selection = Selection(given["batch_rows"], skip, seed, given["skip_unlabelled"])
        job = Job(client, name, _session_fields(given), selection)
        try:
            session, counter = job.run(open_file(path, given, stack), stack)
        except (Problem, RegretlessError, OSError) as error:
            message = terminal.explain(error)
            if _UNLABELLED.search(message) and not selection.skip_unlabelled:
                message += " To leave out such rows, add --skip-unlabelled."
            message += f"\n{_outcome(job.progress, skip)}"
            raise click.ClickException(message) from None
        except KeyboardInterrupt:
            click.echo(f"Interrupted. {_outcome(job.progress, skip)}", err=True)
            raise click.exceptions.Exit(_INTERRUPTED) from None
        if as_json:
            click.echo(json.dumps(dict(counter)))
            return
        summary = f"{session.name} ({session.info.algorithm}) learned {_learned(job.progress)}."
        click.echo("\n".join([terminal.printable(summary), *terminal.describe_counter(counter)]))
        _print_report(session)


def _print_report(session: Session) -> None:
    """The file has been learned, so a failure here must not make anyone send it again."""
    try:
        click.echo("\n".join(describe_report(session.report())))
    except RegretlessError as error:
        terminal.note(f"The report could not be read: {terminal.explain(error)}")


def _session_fields(given: dict[str, Any]) -> dict[str, Any]:
    """Only what the user asked for, since an existing session must agree with all of it."""
    features = {key: given[key] for key in ("dimension", "normalize", "intercept")}
    features |= {key: split_names(",".join(given[key])) or None for key in ("text", "time")}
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


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _learned(progress: Progress) -> str:
    rounds = f"{progress.learned:,} round{'s' * (progress.learned != 1)}"
    others = progress.accepted - progress.learned
    return f"{rounds} ({others:,} more had ids already used, or are held)" if others else rounds


def _outcome(progress: Progress, skip: int) -> str:
    learned, resume = _learned(progress), skip + progress.accepted
    if progress.unanswered:
        return (
            f"The session learned {learned}, and perhaps the {progress.unanswered:,} of a "
            "request that got no answer. `regretless sessions` will tell which; then go on with "
            f"--skip {resume} or --skip {resume + progress.unanswered}."
        )
    if not progress.accepted:
        return "Nothing was learned."
    return f"The session learned {learned}. To go on from there, use --skip {resume}."
