"""scripts/series."""

import multiprocessing
import os
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import click

from tests.series.steps import try_seed


@click.command()
@click.argument("first", type=int, default=1)
@click.argument("last", type=int, default=100)
@click.option("--steps", type=click.IntRange(1), default=30, show_default=True)
@click.option("--jobs", type=click.IntRange(1), default=os.cpu_count(), help="Seeds to run at once.")
def main(first, last, steps, jobs):
    """Run the seeds FIRST to LAST, or 1 to 100."""
    os.environ.update(GOOGLE_OAUTH_ACCESS_TOKEN="owner", NO_GCE_CHECK="true", PYTHONHASHSEED="0")
    total, started, failed = Counter(), time.monotonic(), []
    seeds = range(first, last + 1)
    with ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn")) as pool:
        outcomes = pool.map(partial(try_seed, steps=steps), seeds)
        for seed, (done, failure) in zip(seeds, outcomes, strict=True):
            total += done
            if failure:
                failed.append(seed)
                click.echo(f"Seed {seed} failed: {failure}")
    kinds = ", ".join(f"{kind} {count}" for kind, count in total.most_common())
    seconds = time.monotonic() - started
    click.echo(f"{total.total()} steps in {seconds:.0f} s changed no served call and took nothing: {kinds}.")
    if failed:
        raise click.ClickException(f"These seeds failed: {failed}")


if __name__ == "__main__":
    main(prog_name="scripts/series")
