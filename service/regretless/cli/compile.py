"""`regretless compile`."""

import os
import threading
from functools import partial

import click
from tqdm import tqdm

from regretless import formats
from regretless.learners.registry import ALGORITHMS, DEFAULTS
from regretless.numerics.cache import folder
from regretless.numerics.compiling import fill_cache, kernels_behind, uncached
from regretless.numerics.kernels import KERNELS
from regretless.server.api import app  # noqa: F401  (it imports every kernel)
from regretless.session.kinds import kernels_of

_MOST_PROCESSES = 4  # each takes some hundreds of MiB


@click.command()
@click.argument(
    "algorithms", nargs=-1, type=click.Choice(list(ALGORITHMS)), metavar="[ALGORITHM]..."
)
@click.option("--all", "everything", is_flag=True, help="Compile every algorithm.")
def compile(algorithms: tuple[str, ...], everything: bool) -> None:
    """Compile algorithms now, so that no first call waits. With none named, the four defaults."""
    if folder() is None:
        raise click.ClickException("No folder can hold compiled code. Set NUMBA_CACHE_DIR to one.")
    needed = set(kernels_behind(formats)).union(*map(kernels_of, algorithms or DEFAULTS))
    missing = uncached(kernel for kernel in KERNELS if everything or kernel in needed)
    if not missing:
        return
    shape = "Compiling, once for this installation: {n}/{total} |{bar:20}| {elapsed}"
    with tqdm(total=len(missing), bar_format=shape) as progress:
        # The processes share one iterator, so each takes the next kernel as it comes free.
        work = partial(fill_cache, iter(missing), on_each=progress.update)
        threads = [
            threading.Thread(target=work, daemon=True)
            for _ in range(min(os.cpu_count() or 1, _MOST_PROCESSES, len(missing)))
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    if left := uncached(missing):
        raise click.ClickException(
            f"{len(left)} kernels did not reach {folder()}. Check that its disk has room, and "
            "that there is memory to spare."
        )
