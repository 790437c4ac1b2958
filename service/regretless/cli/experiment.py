"""`regretless experiment`: watch a guarantee hold on a live stream."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile

import click

from regretless.cli import terminal
from regretless.experiments import SUMMARIES, ExperimentError
from regretless.experiments.server import PATIENCE_SECONDS, temporary_server

_EXTRA = {"matplotlib": "matplotlib", "sklearn": "scikit-learn", "scipy": "scipy"}
_CHOICES = SUMMARIES | {"all": "each of those in turn"}
_LISTING = "\b\nNAME is one of:\n" + "\n".join(f"  {k:<18}{v}" for k, v in _CHOICES.items())


@click.command(epilog=_LISTING)
@click.argument("name", type=click.Choice(list(_CHOICES)), metavar="NAME")
@click.option(
    "--out",
    required=True,
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for NAME.png and NAME.csv; made if absent.",
)
@click.option(
    "--data",
    type=click.Path(exists=True, path_type=Path),
    help="For svm: MNIST as an .npz, MNISTdata.mat or a folder of IDX files. "
    "By default scikit-learn's 8x8 digits.",
)
@click.option("--url", metavar="URL", help="Use this server in place of a temporary one.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For other random streams.")
def experiment(name: str, out: Path, data: Path | None, url: str | None, seed: int) -> None:
    """Run an experiment through the HTTP API, and draw it."""
    if data and name not in ("svm", "all"):
        raise click.UsageError(f"Only svm reads --data; {name} makes its own.")
    if missing := [package for module, package in _EXTRA.items() if not find_spec(module)]:
        raise click.ClickException(
            f"The experiments need {', '.join(missing)}. "
            'In the folder that holds Regretless\'s source, run: pip install ".[experiments]"'
        )
    from regretless.experiments.digits import read_digits
    from regretless.experiments.lab import Lab
    from regretless.experiments.runner import run

    with _unwinding_on_signals(), _explained():
        digits = read_digits(data) if data else None
        _prepare(out)
        with terminal.connect(url, PATIENCE_SECONDS) if url else temporary_server() as client:
            for each in SUMMARIES if name == "all" else [name]:
                for path in run(each, Lab(client, seed, title=each), out, digits):
                    click.echo(terminal.printable(str(path)))


def _prepare(out: Path) -> None:
    """Find out now, not after the rounds are played, that nothing can be written."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out).close()
    except OSError as error:
        raise ExperimentError(
            f"Cannot write in {out}: {error.strerror}. Choose another folder with --out."
        ) from None


@contextmanager
def _explained() -> Iterator[None]:
    try:
        with terminal.refusals():
            yield
    except (ExperimentError, OSError) as error:
        raise click.ClickException(terminal.printable(str(error))) from None


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """Python would die on the spot, leaving the server running or the sessions behind."""
    fatal = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    caught = [number for number in fatal if signal.getsignal(number) == signal.SIG_DFL]
    for number in caught:
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    try:
        yield
    finally:
        for number in caught:
            signal.signal(number, signal.SIG_DFL)
