"""The refusal of Pulumi's Outputs. `plan` and `verify` must know a stack without running a program."""

from collections.abc import Iterator

from pydantic import BaseModel

from cxwire.errors import InputError, Location

AS_TEXT = "Calling __str__ on an Output"  # what formatting one gives
_FIX = (
    "Write plain values. For a service that the program creates, give it a fixed name, write "
    "`{kind: cloud_run, project, region, service}`, from which its URL follows, and pass "
    "`opts=pulumi.ResourceOptions(depends_on=[service])` to Connections or deploy_stack."
)


def refusal(where: str, place: Location | None = None) -> InputError:
    return InputError(f"{where} is a Pulumi Output, which is known too late for a stack.", _FIX, place)


def refuse_outputs(value: object) -> None:
    for path in _outputs_in(value, "stack"):
        raise refusal(f"`{path}`")


def _outputs_in(value: object, path: str) -> Iterator[str]:
    kind = type(value)
    if (kind.__module__, kind.__name__) == ("pulumi.output", "Output") or (
        isinstance(value, str) and AS_TEXT in value
    ):
        yield path
    elif isinstance(value, BaseModel | dict | list | tuple):
        inside = enumerate(value) if isinstance(value, list | tuple) else dict(value).items()
        yield from (found for key, each in inside for found in _outputs_in(each, f"{path}.{key}"))
