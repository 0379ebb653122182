"""For the modules that still read a `Stack`."""

from typing import Any

from cxwire.wiring import Target, wire


def target_of(name: str, scope: Any) -> Target:
    return wire(scope.stack, scope.known).targets[name]
