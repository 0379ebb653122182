"""IAM conditions, evaluated by a CEL library.

A condition sees `resource.name`, `request.time` and the roles that the request grants or revokes. One whose
result depends on anything else admits nobody.
"""

import contextlib
from collections.abc import Callable, Collection
from datetime import UTC, datetime

_MODIFIED = "iam.googleapis.com/modifiedGrantsByRole"


def admits(expression: str, name: str, modified: Collection[str] | None = ()) -> bool:
    """`modified` has the roles whose bindings the request changes; None if its service does not tell."""
    return _evaluate(
        expression,
        lambda roles, listed: roles is not None and all(role in listed for role in roles),
        resource={"name": name},
        request={"time": datetime.now(UTC)},
        api={_MODIFIED: None if modified is None else list(modified)},
    )


def limits(expression: str) -> list[list[str]]:
    """The roles that each `hasOnly` in the condition lists."""
    found: list[list[str]] = []
    # No test gives true or false here, so `&&` and `||` skip none of them.
    _evaluate(expression, lambda _, listed: found.append(listed), api={})
    return found


def _evaluate(expression: str, has_only: Callable[..., object], **variables: object) -> bool:
    import cel  # the provider adapter imports this module too, and evaluates nothing

    # Google adds these two functions to CEL. An attribute that the sandbox lacks gets no default.
    functions = {"getAttribute": lambda api, key, default: api.get(key), "hasOnly": has_only}
    with contextlib.suppress(ValueError, TypeError, LookupError, ArithmeticError, RuntimeError):
        return cel.evaluate(expression, cel.Context(variables, functions)) is True
    return False
