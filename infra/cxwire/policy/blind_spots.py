"""Notices the parts of a user's program that only a real deployment runs."""

import inspect
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import pulumi

from cxwire.policy.offline import is_users

_PLAIN = (str, bytes, int, float, type(None))


class BlindSpots:
    """`found` maps a place in the user's code to the reason why it was not followed."""

    def __init__(self, root: Path) -> None:
        self.found: dict[str, str] = {}
        self._root = root

    def watch(self) -> None:
        apply, is_dry_run = pulumi.Output.apply, pulumi.runtime.is_dry_run
        waiting: dict[str, int] = {}

        def watched_apply(output: Any, func: Callable[[Any], Any], run_with_unknowns: bool = False) -> Any:
            place = self._place(".apply()", sys._getframe(1))
            if not place or _only_computes(func):
                return apply(output, func, run_with_unknowns)
            waiting[place] = waiting.get(place, 0) + 1
            self.found[place] = "Its value is not known yet, so what it may create does not exist offline."

            def run(value: Any) -> Any:
                waiting[place] -= 1
                if not waiting[place]:
                    del self.found[place]
                return func(value)

            return apply(output, run, run_with_unknowns)

        def watched_is_dry_run() -> bool:
            if place := self._place("is_dry_run()", sys._getframe(1)):
                self.found[place] = "The program may do more in a deployment than in a preview."
            return is_dry_run()

        pulumi.Output.apply = watched_apply  # type: ignore[method-assign,assignment]
        pulumi.runtime.is_dry_run = watched_is_dry_run

    def _place(self, what: str, caller: FrameType) -> str | None:
        if not is_users(file := caller.f_code.co_filename, self._root):
            return None
        return f"{what} at {os.path.relpath(file, self._root)}:{caller.f_lineno}"


def _only_computes(func: object) -> bool:
    """Whether all that a callback can reach is plain data and the standard library."""
    if not isinstance(func, FunctionType):
        return inspect.isbuiltin(func) or func in (str, int, float, bool)
    names = set(_names(func.__code__))
    try:
        reached = [cell.cell_contents for cell in func.__closure__ or ()]
    except ValueError:  # a variable that is assigned later
        return False
    reached += [*(func.__defaults__ or ()), *(func.__kwdefaults__ or {}).values()]
    reached += [func.__globals__[name] for name in names & func.__globals__.keys()]
    return not any(name.startswith("pulumi") and name not in func.__globals__ for name in names) and all(
        isinstance(each, _PLAIN)
        or (isinstance(each, ModuleType) and each.__name__ in sys.stdlib_module_names)
        for each in reached
    )


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
