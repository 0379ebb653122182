"""Checks on a whole wiring: Google's limits, which are errors, and what its author should be warned of."""

import json
from collections import Counter
from collections.abc import Iterator

from cxwire.cards.model import HTTP_JSON
from cxwire.errors import Problem
from cxwire.stack import model
from cxwire.wiring.iam import SECRET_ACCESSOR
from cxwire.wiring.model import Wiring
from cxwire.wiring.names import is_possible_ces_id
from cxwire.wiring.owned import RegistryEntry
from cxwire.wiring.targets import ExpectedApp
from cxwire.wiring.values import ResourceName

MAX_TOOLS_PER_AGENT = model.MAX_TOOLS_PER_AGENT  # for code that may not import the stack's models
MAX_CONDITIONS_PER_ROLE_AND_MEMBER = 20
MAX_MEMBERS_PER_POLICY = 1500
MAX_REGISTERED_CARD_BYTES = 10_000
MAX_REGISTERED_SKILLS = 100
MAX_REGISTERED_AGENTS = 100


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def exceeded_limits(wiring: Wiring) -> Iterator[Problem]:
    conditions = Counter((g.resource, g.role, g.member) for g in wiring.grants if g.condition)
    members = Counter(grant.resource for grant in wiring.grants)
    for connection in wiring.connections:
        for grant in connection.grants:
            count = conditions.pop((grant.resource, grant.role, grant.member), 0)
            crowd = members.pop(grant.resource, 0)
            if count > MAX_CONDITIONS_PER_ROLE_AND_MEMBER:
                cause = (
                    f"{grant.member} would hold {grant.role} under {count} conditions; "
                    f"IAM allows {MAX_CONDITIONS_PER_ROLE_AND_MEMBER}."
                )
                fix = "Use `access: documented` for these apps, or spread them over projects."
            elif crowd > MAX_MEMBERS_PER_POLICY:
                cause = (
                    f"{grant.resource.name} would have {crowd} grants; IAM allows {MAX_MEMBERS_PER_POLICY}."
                )
                fix = "Grant to a group."
            else:
                continue
            yield Problem(wiring.locate(*connection.path[:2]), cause, fix)

    registered: Counter[tuple[str, str]] = Counter()
    for entry in wiring.owned_of(RegistryEntry):
        name, card = entry.target.name, entry.target.a2a_card()
        registered[entry.project, entry.location] += 1
        for count, limit, what in (
            (len(compact_json(card).encode()), MAX_REGISTERED_CARD_BYTES, "bytes in a card"),
            (len(card["skills"]), MAX_REGISTERED_SKILLS, "skills in a card"),
            (registered[entry.project, entry.location], MAX_REGISTERED_AGENTS, "agents in a location"),
        ):
            if count > limit:
                where = wiring.locate(*entry.path)
                cause = f"Registering {name} makes {count:,} {what}; Agent Registry allows {limit:,}."
                yield Problem(
                    where, cause, "Shorten the card, choose another location, or do not register it."
                )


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
    for tool in wiring.hand_offs:
        yield (
            f"{tool.remote}: pass-through is in preview at Google. Once {tool.app_key} hands over, the "
            "remote receives the conversation, and its answers reach the user unchecked."
        )
    yield from _impossible_ids(wiring)
    first: dict[tuple[str, str, str], str] = {}
    for entry in wiring.owned_of(RegistryEntry):
        name = entry.target.name
        if (other := first.setdefault((entry.project, entry.location, entry.target.url), name)) != name:
            yield f"{name}: {other} is registered at the same URL, which the registry is reported to refuse."


def _impossible_ids(wiring: Wiring) -> Iterator[str]:
    """Warnings for what the stack takes to exist under an id that CES would not have accepted."""
    ours = {app.name for app in wiring.studio.values() if app.created}
    named: dict[ResourceName, str] = {}
    for target in wiring.targets.values():
        if isinstance(target.expected, ExpectedApp):
            named |= dict.fromkeys(filter(None, [target.expected.app, target.expected.release]), target.name)
    for name, key in named.items():
        collection, found = name.collection, name.id
        if name not in ours and not is_possible_ces_id(found) and found != "-":
            yield (
                f"{key}: CES ids have 5 to 36 characters, so there can be no {collection[:-1]} `{found}`. "
                "Write the id that the console's address shows, not the display name."
            )
