"""What a stack may do, but its author should know."""

from collections.abc import Iterator

from cxwire.cards.model import HTTP_JSON
from cxwire.wiring.iam import SECRET_ACCESSOR
from cxwire.wiring.model import Wiring
from cxwire.wiring.studio import impossible_ids


def warnings_of(wiring: Wiring) -> Iterator[str]:
    if wiring.withdraw:
        yield (
            f"`withdraw` is set, so `up` holds no access for {', '.join(wiring.withdraw)}, and served calls "
            "can fail. Remove that line after the emergency."
        )
    for target in wiring.targets.values():
        of_card = target.card.warnings if target.card else ()
        yield from (f"{target.name}: {warning}" for warning in (*of_card, *target.warnings))
    for connection in wiring.connections:
        for grant in connection.grants:
            if grant.role == SECRET_ACCESSOR and not connection.from_app:
                yield f"{connection.reason}, so it can read the value of the secret {grant.resource.id}."
        card = connection.first_hop.card
        direct = connection.target.via == "direct"
        if (
            connection.from_app
            and direct
            and card
            and (card.interface.binding != HTTP_JSON or card.interface.is_legacy)
        ):
            yield (
                f"{connection.target.name}: The tool names A2A {card.interface.version} over "
                f"{card.interface.binding}. That CES calls it so is not confirmed; `via: bridge` is safer."
            )
    for tool in wiring.tools:
        if timeout := tool.body.get("timeout"):
            yield (
                f"{tool.remote}: CES is reported to ignore the `timeout` of an A2A tool, so {tool.app_key} "
                f"may not wait for {timeout}."
            )
        if tool.body.get("executionType") == "ASYNCHRONOUS":
            yield (
                f"{tool.remote}: CES is reported to drop an asynchronous A2A tool from an imported bundle, "
                f"with no error. Run `cxwire verify` after each push or import of {tool.app_key}."
            )
    yield from impossible_ids(list(wiring.targets.values()), list(wiring.studio.values()), wiring.all_tools)
    first: dict[tuple[str, str, str], str] = {}
    for entry in wiring.registry_entries:
        name = entry.target.name
        if (other := first.setdefault((entry.project, entry.location, entry.target.url), name)) != name:
            yield f"{name}: {other} is registered at the same URL, which the registry is reported to refuse."
