"""The soak: `python -m benchmarks.soak`. Any lost, doubled or wrong reply makes the exit code 1."""

import multiprocessing
import random
import tempfile
import time
from contextlib import ExitStack

import click

from benchmarks.harness.bench import Failure
from benchmarks.soak import swaps, twin
from tests.support.postgres import Postgres
from tests.support.server import Server

PARTS = ("twin", "swaps", "replicas")


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS), metavar="[PART]...")
@click.option("--kills", default=200, show_default=True, help="For the part `twin`.")
@click.option("--seed", default=0, help="For the calls. Where the kills land is up to timing.")
def main(parts, kills, seed):
    """Run these parts, or all.

    \b
    twin      mixed calls, forks and deadlines through random kills, against an undisturbed server
    swaps     a busy session is replaced and promoted ten times each, with kills, on SQLite
    replicas  the same on two replicas, with a PostgreSQL of its own
    """
    multiprocessing.set_forkserver_preload([f"{__package__}.preloaded"])
    for part in parts or PARTS:
        try:
            click.echo(f"{part}: {run(part, kills, random.Random(seed))}")
        except Failure as failure:
            raise click.ClickException(f"{part}: {failure}") from None


def run(part, kills, rng):
    with ExitStack() as stack:
        settings = {}
        if part == "replicas":
            settings["database"] = stack.enter_context(Postgres()).new_database()
        servers = []
        for _ in range(1 if part == "swaps" else 2):
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="regretless-soak-"))
            servers.append(stack.enter_context(Server(folder, **settings)))
        began = time.monotonic()
        outcome = twin.run(*servers, kills, rng) if part == "twin" else swaps.run(servers, rng)
        return f"{outcome} It took {time.monotonic() - began:.0f} s."


if __name__ == "__main__":
    main()
