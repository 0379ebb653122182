"""Live policies as grants, and the resources that members and tools name."""

import re
from dataclasses import dataclass

from cxwire.estate import ask
from cxwire.estate.model import Estate
from cxwire.wiring import Condition, Grant, Resource

_EMAIL_MEMBERS = ("user:", "group:", "serviceAccount:", "domain:")
# Google's own agents, which no customer can read, are `service-NUMBER@...`.
_ACCOUNT = re.compile(
    r"(?!service-(?:org-|folder-)?\d+@)[\w-]+@([a-z0-9-]+)(?:\.([a-z0-9.-]+))?\.iam\.gserviceaccount\.com"
)
_DEFAULT_ACCOUNT = re.compile(
    r"(\d+)-compute@developer\.gserviceaccount\.com|([a-z0-9-]+)@appspot\.gserviceaccount\.com"
)


def folded(member: str) -> str:
    """A member as IAM compares it: addresses have no case, but `principal://` names do."""
    kind, colon, address = member.partition(":")
    return kind + colon + address.lower() if member.startswith(_EMAIL_MEMBERS) else member


@dataclass(frozen=True)
class Entry:
    """One member of one binding in the policy of `on`. Text there names a folder or an organization."""

    on: Resource | str
    role: str
    member: str
    condition: Condition | None = None
    description: str = ""  # of the condition

    def __str__(self) -> str:
        condition = f" if {self.condition.expression}" if self.condition else ""
        return f"{self.role} for {self.member} on {getattr(self.on, 'name', self.on)}{condition}"


def entries_on(estate: Estate, on: Resource | str) -> list[Entry]:
    """Those in its own policy, with each member as it is written; none if it does not exist."""
    entries, on = [], on if isinstance(on, str) else estate.with_project_id(on)
    for binding in (estate[ask.policy(on)] or {}).get("bindings", ()):
        body = binding.get("condition", {})
        condition = Condition(title=body.get("title", ""), expression=body["expression"]) if body else None
        for member in binding.get("members", ()):
            entries.append(Entry(on, binding["role"], member, condition, body.get("description", "")))
    return entries


def grants_on(estate: Estate, resource: Resource) -> list[Grant]:
    """Those in its own policy, with each member `folded`; none if it does not exist."""
    return [
        Grant(resource=resource, role=each.role, member=folded(each.member), condition=each.condition)
        for each in entries_on(estate, resource)
    ]


def account_named(address: str) -> Resource | None:
    """The service account that an email or a member names; None for a person, or an agent of Google's."""
    email = address.removeprefix("serviceAccount:").lower()
    if found := _ACCOUNT.fullmatch(email):
        return Resource("account", f"{found[2]}:{found[1]}" if found[2] else found[1], email)
    if found := _DEFAULT_ACCOUNT.fullmatch(email):
        return Resource("account", found[1] or found[2], email)
    return None


def secret_named(version: str) -> Resource | None:
    """The secret that a version's name is in."""
    found = re.fullmatch(r"projects/([\w.:-]+)/secrets/([\w-]+)/versions/[\w-]+", version)
    return Resource("secret", found[1], found[2]) if found else None
