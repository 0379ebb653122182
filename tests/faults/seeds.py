"""What scripts/faults runs: one trial for each seed, side by side, and a summary."""

import difflib
import os
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click

from cxwire.sandbox.faults import bad_day
from tests.faults.trial import PHASES, run_trial, undisturbed_facts


@click.command()
@click.argument("seeds", nargs=-1, type=click.IntRange(0))
@click.option("--jobs", type=click.IntRange(1), default=4 * (os.cpu_count() or 1), help="Seeds at a time.")
def main(seeds, jobs):
    """For SEEDS, or 1 to 50: one run under faults, one without, and a comparison with an undisturbed one.

    The seeds take turns: a first deployment, an update, a destroy.
    """
    seeds, started = list(dict.fromkeys(seeds or range(1, 51))), time.monotonic()
    endings, days, requests, failed = Counter(), Counter(), Counter(), []
    with tempfile.TemporaryDirectory(prefix="cxwire-faults-") as folder, ThreadPoolExecutor(jobs) as pool:
        phases = {seed: PHASES[(seed - 1) % len(PHASES)] for seed in seeds}
        undisturbed = {
            each: pool.submit(undisturbed_facts, Path(folder, each), each) for each in {*phases.values()}
        }
        trials = pool.map(
            lambda seed: run_trial(Path(folder, str(seed)), bad_day(seed), phases[seed]),
            seeds,
        )
        for seed, trial in zip(seeds, trials, strict=True):
            endings[trial.ending] += 1
            days.update(trial.struck.keys())
            requests.update(trial.struck)
            difference = list(
                difflib.unified_diff(undisturbed[phases[seed]].result(), trial.facts, n=0, lineterm="")
            )
            verdict = "DID NOT CONVERGE" if difference or trial.second_code else "converged"
            struck = ", ".join(f"{name} x{count}" for name, count in trial.struck.items())
            click.echo(f"seed {seed:<3} {phases[seed]:<8} {trial.ending:<20} {verdict:<10} {struck}")
            if verdict != "converged" or trial.ending == "unexplained":
                failed.append(seed)
                click.echo("\n".join([trial.output, *difference]), err=True)
    click.echo("\nThe first run succeeded, or stopped and named a fault:")
    for ending, count in endings.most_common():
        click.echo(f"  {ending:<20} {count:>3} seeds")
    click.echo("Faults met:")
    for name, count in days.most_common():
        click.echo(f"  {name:<20} {count:>3} seeds {requests[name]:>5} requests")
    passed = f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed in {time.monotonic() - started:.0f} s."
    click.echo(passed + (f" Failed: {' '.join(map(str, failed))}" if failed else ""))
    raise SystemExit(bool(failed))


if __name__ == "__main__":
    main(prog_name="scripts/faults")
