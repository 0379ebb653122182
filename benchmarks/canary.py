"""How often `release --watch` decides wrongly, in seeded simulations."""

import random
from collections import Counter
from collections.abc import Iterator

from cxwire.commands.release.watching import LOOKS
from cxwire.traffic.canary import Count, decide

RATE, OLD_FAILS, OLD_SHARE = 0.2, 0.02, 9
VOLUMES = (8, 20, 60, 200)


def watches(fails: float, calls: int, trials: int) -> Counter[str]:
    """What becomes of a version that makes `calls` calls, of which a share `fails`."""
    dice, decided = random.Random(f"{fails} {calls}"), Counter[str]()

    def grown(count: Count, more: int, share: float) -> Count:
        return Count(count.calls + more, count.failed + sum(dice.random() < share for _ in range(more)))

    for _ in range(trials):
        new = old = Count()
        for _ in range(LOOKS):
            new, old = grown(new, calls // LOOKS, fails), grown(old, OLD_SHARE * calls // LOOKS, OLD_FAILS)
            if (action := decide({"tool": new}, {"tool": old}, ["tool"], RATE).action) == "go back":
                break
        decided[action] += 1
    return decided


def rows(trials: int = 2000) -> Iterator[str]:
    head = "As good: taken back | As good: left split"
    yield f"| New calls | {head} | Fails 25%: finished | Fails 50%: taken back |"
    yield "|---|---|---|---|---|"
    for calls in VOLUMES:
        good, bad, broken = (watches(each, calls, trials) for each in (OLD_FAILS, 0.25, 0.5))
        shares = (good["go back"], good["leave"], bad["finish"], broken["go back"])
        yield f"| {calls} | " + " | ".join(f"{100 * each / trials:.1f}%" for each in shares) + " |"


def table(runs: int) -> Iterator[tuple[str, float, float]]:
    print("\n".join(rows()))
    return iter(())
