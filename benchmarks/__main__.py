"""Runs benchmarks. Markdown goes to standard output, and progress to standard error."""

import importlib
import importlib.util
import shutil
import sys
import tempfile
import time
from pathlib import Path

import click
import httpx

from benchmarks.harness import machine
from benchmarks.harness.bench import Bench, Failure
from regretless_client import RegretlessError

NAMES = (
    "update",
    "names_and_ids",
    "one_connection",
    "pull_reward",
    "rank_reward",
    "tables",
    "workbooks",
    "backtest",
    "windows",
    "npz_batches",
    "in_process",
    "sparsity",
    "long_life",
    "many_sessions",
    "latency",
    "bystander",
    "challenger",
    "report_cost",
    "scoped_key",
    "learners",
    "serving",
    "startup",
    "fresh_install",
    "memory",
)
# These take minutes.
ONLY_BY_NAME = (
    *("quality", "ranking", "contexts", "open_bandit", "units", "text"),
    *("revision", "memory_cap"),
)


@click.command(epilog=f"NAME is one of: {', '.join(NAMES + ONLY_BY_NAME)}.")
@click.argument("names", nargs=-1, type=click.Choice(NAMES + ONLY_BY_NAME), metavar="[NAME]...")
@click.option("--quick", is_flag=True, help="One short run of each, on less data.")
def main(names, quick):
    """Run these benchmarks, or all but the last eight.

    Databases go in TMPDIR, which must be on a real disk. A failed or miscounted call makes the
    exit code 1.
    """
    scratch = Path(tempfile.gettempdir())
    check_requirements(scratch)
    click.echo(machine.describe(scratch))
    if quick:
        click.echo("A quick run: single short samples, on less data. Do not quote them.\n")
    else:
        click.echo("Figures are medians of interleaved runs, ± half their range.\n")
    failed = [name for name in names or NAMES if not run(name, quick)]
    if failed:
        raise click.ClickException(f"These failed: {', '.join(failed)}.")


def check_requirements(scratch):
    if sys.platform != "linux":
        raise click.ClickException("The benchmarks read /proc, so they need Linux.")
    if shutil.which("wrk") is None:
        raise click.ClickException(
            "wrk makes the load, and is not on the PATH. Install it, as with `apt install wrk`."
        )
    for package in ("lightgbm", "river", "vowpalwabbit"):
        if importlib.util.find_spec(package) is None:
            raise click.ClickException(f"{package} is missing; run `pip install -e '.[bench]'`.")
    if machine.file_system(scratch) in ("tmpfs", "ramfs"):
        raise click.ClickException(
            f"{scratch} is in memory, where a commit costs nothing. Set TMPDIR to a folder on disk."
        )


def run(name, quick):
    """Print one benchmark's table, and say whether it ran without a failure."""
    began = time.monotonic()
    benchmark = importlib.import_module(f"{__package__}.{name}")
    click.echo(f"### {benchmark.TITLE} (`{name}`)\n")
    with tempfile.TemporaryDirectory(prefix="regretless-bench-") as folder:
        try:
            table = benchmark.run(Bench(Path(folder), quick))
        except (Failure, RegretlessError, httpx.HTTPError) as failure:
            click.echo(f"**Failed:** {failure}\n")
            return False
    click.echo(f"{table}\n\n{benchmark.__doc__.strip()}\n")
    click.echo(f"{name} took {time.monotonic() - began:.0f} s", err=True)
    return True


if __name__ == "__main__":
    main()
