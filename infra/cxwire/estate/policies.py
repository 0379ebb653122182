"""Live policies as grants, and the resources that members and tools name."""

import re

from cxwire.estate import ask
from cxwire.estate.bodies import Ancestor, BindingBody
from cxwire.estate.model import Estate
from cxwire.wiring import Condition, Grant, Resource
from cxwire.wiring.iam import GrantKey
from cxwire.wiring.values import Member

# Google's own agents, which no customer can read, are `service-NUMBER@...`.
_ACCOUNT = re.compile(
    r"(?!service-(?:org-|folder-)?\d+@)[\w-]+@([a-z0-9-]+)(?:\.([a-z0-9.-]+))?\.iam\.gserviceaccount\.com"
)
_DEFAULT_ACCOUNT = re.compile(
    r"(\d+)-compute@developer\.gserviceaccount\.com|([a-z0-9-]+)@appspot\.gserviceaccount\.com"
)


def key_of(grant: Grant) -> GrantKey:
    """Its key as IAM compares it, in which an address has no case."""
    resource, role, _, expression = grant.key
    return resource, role, grant.member.folded, expression


def grants_on(estate: Estate, resource: Resource) -> list[Grant]:
    """Those in its own policy, with each member as it is written; none if it does not exist."""
    return [
        Grant(resource=resource, role=binding["role"], member=Member(member), condition=_condition(binding))
        for binding in (estate[ask.policy(resource)] or {}).get("bindings", ())
        for member in binding.get("members", ())
    ]


def _condition(binding: BindingBody) -> Condition | None:
    if not (body := binding.get("condition")):
        return None
    return Condition(
        title=body.get("title", ""), expression=body["expression"], description=body.get("description", "")
    )


def ancestor(body: Ancestor) -> Resource:
    return Resource.named(f"{body['resourceId']['type']}s/{body['resourceId']['id']}")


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
