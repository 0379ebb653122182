"""What each thing is called in Pulumi's state. Users' state holds these names, so they never change.

A subject is a resource's type, as Python spells it, and its name. Each name says what the thing is in Google
Cloud, so renaming a key in the stack file changes nothing.
"""

import hashlib

from cxwire.policy.registered import TOOL_KINDS
from cxwire.wiring import Grant, Tool
from cxwire.wiring.owned import Account, Build, CreatedApp, Engine, Owned, RegistryEntry, RunService, Secret

KINDS: dict[type[Owned], str] = {
    Account: "serviceaccount.Account",
    Secret: "cxwire.Secret",
    RunService: "cloudrunv2.Service",
    Engine: "vertex.AiReasoningEngine",
    Build: "cxwire.BuildStore",
    CreatedApp: "cxwire.App",
    RegistryEntry: "agentregistry.Service",
}
Thing = Owned | Grant | Tool


def subject_of(thing: Thing) -> str:
    if isinstance(thing, Grant):
        kind = thing.resource.type.member_class
    else:
        kind = TOOL_KINDS[thing.collection] if isinstance(thing, Tool) else KINDS[type(thing)]
    return f"{kind} {name_of(thing)}"


def name_of(thing: Thing) -> str:
    match thing:
        case Grant():
            return grant_name(thing)
        case Account():
            return f"{thing.project}/{thing.id}"
        case Tool() | CreatedApp():
            return short(thing.name)
        case Engine():
            return f"{thing.project}/{thing.region}/{thing.display_name.replace(':', '%3A')}"
    return thing.label


def grant_name(grant: Grant) -> str:
    """Made only of what the grant is. Under any other name, a rename would create it and then revoke it."""
    digest = hashlib.sha256("\n".join(grant.key).encode()).hexdigest()[:10]
    on = "engine" if grant.resource.id.startswith("<") else grant.resource.id or grant.resource.project
    parts = (on, grant.role.rpartition("/")[2], grant.member.rpartition("/")[2].rpartition(":")[2])
    return "/".join([*(part.partition("@")[0] for part in parts), digest])


def short(resource_name: str) -> str:
    """projects/P/locations/L/apps/A becomes P/L/A."""
    return "/".join(resource_name.split("/")[1::2])
