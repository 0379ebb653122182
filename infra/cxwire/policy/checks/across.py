"""Checks that compare a stack with the project's other stacks."""

from cxwire.policy.bindings import Binding
from cxwire.policy.inventory import Docket, Inventory
from cxwire.policy.owned import Possession
from cxwire.policy.unknown import UNKNOWN, Undecided, known
from cxwire.wiring.iam import SERVICE_AGENT_ROLE


def two_owners(item: Binding | Possession, docket: Docket) -> str | None:
    if isinstance(item, Binding) and item.role == SERVICE_AGENT_ROLE:  # kept on destroy, so safe to share
        return None
    for other in sorted(docket.others, key=lambda other: item.subject not in other.held):
        name = other.name
        if other.held.has(item.subject, f"The stack {name} may own it too; a part is not known yet."):
            return f"The stack {name} owns it too."
    return None


def reaches_production(binding: Binding, docket: Docket) -> str | None:
    own = docket.own
    for other in docket.others:
        if other.declared.production and _is_in(binding, other):
            shared_by_peers = own.declared.production and binding.member in other.identities
            if not shared_by_peers and not _belongs(binding.member, other, own):
                return f"{binding.project} is a project of the production stack {other.name}."
        if own.declared.production and _belongs(binding.member, other, own) and _is_in(binding, own):
            return f"The member is an identity of the stack {other.name}."
    return None


def _is_in(binding: Binding, stack: Inventory) -> bool:
    project = binding.project or ""
    if UNKNOWN in project or (project.isdigit() and stack.projects - {*stack.ids.values()}):
        raise Undecided(f"It may be in a project of the production stack {stack.name}.")
    return project in stack.projects


def _belongs(member: str, stack: Inventory, rival: Inventory) -> bool:
    """Whether the member is an identity of `stack`, and not of `rival` as well."""
    if known(member, "member") in rival.identities:
        return False
    return member in stack.identities or (stack.houses(member) and not rival.houses(member))
