"""Google's limits on what is derived, checked before a deployment can run into them."""

import json
from collections import Counter
from collections.abc import Iterator

from cxwire.errors import Problem
from cxwire.stack import model
from cxwire.wiring.model import Wiring

MAX_TOOLS_PER_AGENT = model.MAX_TOOLS_PER_AGENT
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
    for entry in wiring.registry_entries:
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
