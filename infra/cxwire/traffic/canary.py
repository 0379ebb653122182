"""The rule that judges a new version by its calls, beside those of the version that it is to replace."""

import math
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

_GO_BACK_BELOW = 0.005
_FINISH_BELOW = 0.05
_LOWEST_RATE = 0.01  # no number of calls could show a rate of zero
_BASELINE = 10


class Count(NamedTuple):
    calls: int = 0
    failed: int = 0

    def __str__(self) -> str:
        return f"{self.failed:,} of {self.calls:,}"


class Decision(NamedTuple):
    """`tool` is the one that settled it, if one did."""

    action: Literal["finish", "go back", "leave"]
    reason: str
    tool: str = ""


def decide(
    new: Mapping[str, Count], old: Mapping[str, Count], changed: Collection[str], rate: float
) -> Decision:
    """The counts are by tool. `changed` are the tools that differ, each of which has to prove itself."""
    rate = max(rate, _LOWEST_RATE)
    for tool, now in sorted(new.items()):
        if _is_worse(now, before := old.get(tool, Count()), rate):
            return Decision(
                "go back", f"{now} calls failed in the new version, and {before} in the old.", tool
            )
    for tool, now in sorted(new.items()):
        if now.failed > rate * now.calls:
            reason = f"{now} calls failed in the new version, and {old.get(tool, Count())} in the old"
            return Decision(
                "leave", f"{reason}: too many to finish, and not clearly the new version's fault.", tool
            )
    every = Count(sum(each.calls for each in new.values()), sum(each.failed for each in new.values()))
    for tool, now in (("", every), *((each, new.get(each, Count())) for each in sorted(changed))):
        if _at_most(now.failed, now.calls, rate) >= _FINISH_BELOW:
            return Decision(
                "leave", f"There were too few calls to tell: {now} failed in the new version.", tool
            )
    return Decision("finish", f"{every} calls failed in the new version.")


def _is_worse(now: Count, before: Count, rate: float) -> bool:
    """By more than chance explains, and by enough to matter. A new tool is held against `rate`."""
    if before.calls < _BASELINE:
        return not before.failed and 1 - _at_most(now.failed - 1, now.calls, rate) < _GO_BACK_BELOW
    matters = now.failed > now.calls * (before.failed / before.calls + rate / 4)
    return matters and _fisher(now, before) < _GO_BACK_BELOW


def _at_most(failed: int, calls: int, rate: float) -> float:
    """The chance of so few failures, if calls fail at `rate`."""
    return sum(
        math.exp(_ways(calls, each) + each * math.log(rate) + (calls - each) * math.log1p(-rate))
        for each in range(failed + 1)
    )


def _fisher(now: Count, before: Count) -> float:
    """The chance that the new version gets so many of the failures, if both are as good."""
    failed, calls = now.failed + before.failed, now.calls + before.calls
    return sum(
        math.exp(_ways(now.calls, each) + _ways(before.calls, failed - each) - _ways(calls, failed))
        for each in range(now.failed, min(failed, now.calls) + 1)
    )


def _ways(among: int, chosen: int) -> float:
    return math.lgamma(among + 1) - math.lgamma(chosen + 1) - math.lgamma(among - chosen + 1)
