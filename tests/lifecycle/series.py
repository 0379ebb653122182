"""Random sequences of edits, releases, interruptions and Pulumi's options. scripts/series runs many."""

import contextlib
import os
import random
import tempfile
import time
from collections import Counter
from pathlib import Path

import click

from cxwire.errors import CxwireError
from tests.harness import CES
from tests.lifecycle.world import BACKENDS, BRIDGED, BRIDGES, HOME, OWN_ROLE, SECRETS, SERVICES, world_at
from tests.stacks import AGENT

KEYS = ("alpha", "bravo", "charlie")
STEPS = (
    *["edit", "interrupted edit", "release"] * 3,
    "roll back",
    "console",
    "destroy",
    "canary",
    "late rollback",
)
HABITS = ("--target", "--replace", "--continue-on-error", "new parent")


def run_series(root, seed, steps, backends=(*BACKENDS, *BRIDGED)):
    """What was done, by kind. It fails at the first step that drops a call or takes something."""
    dice, done = random.Random(seed), []
    with world_at(root, dice) as world:
        world.ours.rollback_days, world.left = 7, None
        for number in range(steps):
            owner = dice.choice([world.ours, world.ours, world.other])
            done.append((owner.name, *_step(world, owner, dice, number, backends)))
            assert not (wrong := [*world.failing_calls(), *world.taken_from_others()]), (seed, wrong, done)
        for _ in range(3):  # the first may only finish a canary
            for owner in (world.ours, world.other):
                owner.up()
                owner.release(expect=None)
        world.google.pass_days(8)
        for owner in (world.ours, world.other):
            owner.up()
        assert not (wrong := [*world.failing_calls(), *world.taken_from_others()]), (seed, wrong, done)
        assert not (spare := _spare(world)), (seed, spare, done)
    return Counter(each[1] for each in done)


def _step(world, owner, dice, number, backends):
    kind = dice.choice([*STEPS, *HABITS])
    if kind == "destroy":
        with contextlib.suppress(CxwireError):  # it is refused while anything is in use
            owner.engine.destroy()
        world.left = None
        return (kind,)
    if kind == "release":
        return kind, _release(world, owner)
    if kind == "canary":
        return kind, _release(world, owner, "--canary", str(dice.randint(1, 99)))
    if kind == "late rollback":  # whatever `up` has done since the release, it must work
        if left := world.left:
            world.google.pass_days(dice.randint(1, 6))
            world.ours.up()
            world.ours.release("--to", left)
            world.left = None
        return kind, left
    if kind == "roll back":
        versions = [
            name.rpartition("/")[2]
            for name in world.google.cloud.resources
            if f"{owner.app}/versions/" in name
        ]
        return kind, _release(world, owner, "--to", dice.choice(versions))
    if kind == "console":
        world.console_tool(owner, f"console{number}x")
        world.by_hand(
            f"{SERVICES}/{dice.choice(['north', 'south'])}",
            "roles/run.invoker",
            f"user:u{number}@example.com",
        )
        return (kind,)
    for key in dice.sample(KEYS, dice.randint(1, 2)):
        owner.calls = {
            name: each
            for name, each in (owner.calls | {key: dice.choice([*backends, None, None])}).items()
            if each
        }
    owner.callers = set(dice.sample(["ana", "bo"], dice.randint(0, 2)))
    if kind in HABITS:
        return kind, dict(owner.calls), _with_a_habit(world, owner, kind, dice)
    moment = dice.randrange(16) if kind != "edit" else None
    owner.up(killed_after=moment)
    if moment is None:  # offboarding is immediate
        granted = {
            grant[2]
            for grant in world.google.grants()
            if grant[2].startswith(f"principal://example.com/{owner.name}/")
        }
        assert {each.rpartition("/")[2] for each in granted} <= owner.callers, granted
    return kind, dict(owner.calls), moment


def _release(world, owner, *flags):
    """Its exit status. `world.left` is the version that our deployment last left."""
    before, status = world.served(owner), owner.release(*flags, expect=None).exit_code
    if owner is world.ours and (left := before.keys() - world.served(owner).keys()):
        world.left = min(left).rpartition("/")[2]
    return status


def _with_a_habit(world, owner, kind, dice):
    """Whether the run succeeded. Either way, it must drop no call and take nothing."""
    salt = dice.random()

    def some(urn):
        return random.Random(f"{salt} {urn}").random() < (0.7 if kind == "--target" else 0.2)

    flags = {"--target": {"targets": some}, "--replace": {"replacing": some}}.get(kind, {})
    if kind == "new parent":
        owner.parent = None if owner.parent else "acme:index:Platform"
    locked = kind == "--continue-on-error"
    world.google.call("PATCH", f"{CES}/{owner.app}", {"locked": locked}, updateMask="locked")
    try:
        owner.up(continue_on_error=locked, **flags)
    except CxwireError:
        assert kind != "new parent"
        return False
    finally:
        world.google.call("PATCH", f"{CES}/{owner.app}", {"locked": False}, updateMask="locked")
    return True


def _spare(world):
    """The grants and bridges that no stack needs, and no deployment that a refused release left in place."""
    served = str([each for name, each in world.google.cloud.resources.items() if "/deployments/" in name])
    snapshots = str(
        [
            each
            for name, each in world.google.cloud.resources.items()
            if "/versions/" in name and "/apps/" in name and name.rpartition("/")[2] in served
        ]
    )
    marks = {
        "north": "https://north-",
        "south": "https://south-",
        "engine": "reasoningEngines/7",
        "tickets": "secrets/tickets",
        "sales": "secrets/sales",
    }
    needed = {
        OWN_ROLE,
        *world.others_grants,
        *(BACKENDS[name][1] for name, mark in marks.items() if mark in snapshots),
    }
    for owner in (world.ours, world.other):
        needed |= {BACKENDS[each][1] for each in owner.calls.values() if each in BACKENDS}
        needed |= {
            (HOME, "roles/ces.client", f"principal://example.com/{owner.name}/{each}", None)
            for each in owner.callers
        }
    tools = str([each for name, each in world.google.cloud.resources.items() if "/tools/" in name])
    bridges = world.bridges()
    called = {name: url for name, url in bridges.items() if f"//{name}-" in snapshots + tools}
    for name, url in called.items():
        service = world.google.cloud.get(f"{BRIDGES}/{name}")
        account = f"serviceAccount:{service['template']['serviceAccount']}"
        key = f"{SECRETS}/{url.removeprefix('https://').partition('.')[0]}"
        needed.add((f"{BRIDGES}/{name}", "roles/run.invoker", AGENT, None))
        needed.add((key, "roles/secretmanager.secretAccessor", account, None))
    building = any(each in BRIDGED for owner in (world.ours, world.other) for each in owner.calls.values())
    grants = {each for each in world.google.grants() if not (building and "-build-" in each[2])}
    return (grants - needed) | (bridges.keys() - called.keys())


@click.command()
@click.argument("first", type=int, default=1)
@click.argument("last", type=int, default=100)
@click.option("--steps", type=click.IntRange(1), default=30, show_default=True)
def main(first, last, steps):
    """Run the seeds FIRST to LAST, or 1 to 100."""
    os.environ.update(GOOGLE_OAUTH_ACCESS_TOKEN="owner", NO_GCE_CHECK="true")
    total, started, failed = Counter(), time.monotonic(), []
    for seed in range(first, last + 1):
        with tempfile.TemporaryDirectory() as folder:
            try:
                total += run_series(Path(folder), seed, steps)
            except Exception as error:  # the other seeds still count
                failed.append(seed)
                click.echo(f"Seed {seed} failed: {error!r}")
    kinds = ", ".join(f"{kind} {count}" for kind, count in total.most_common())
    click.echo(
        f"{total.total()} steps in {time.monotonic() - started:.0f} s dropped no call and took nothing: "
        f"{kinds}."
    )
    if failed:
        raise click.ClickException(f"These seeds failed: {failed}")


if __name__ == "__main__":
    main(prog_name="scripts/series")
