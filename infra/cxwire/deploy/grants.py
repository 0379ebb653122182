"""Grants, always as single additive members, so that nobody else's are touched."""

import hashlib
from typing import Any

import pulumi
import pulumi_gcp as gcp

from cxwire.deploy.graph import Graph
from cxwire.deploy.records import record_of
from cxwire.deploy.resources import Bindable
from cxwire.wiring import EngineId, Grant


def grant_name(grant: Grant) -> str:
    """Made only of what the grant is. Under any other name, a rename would create it and then revoke it."""
    digest = hashlib.sha256("\n".join(grant.key).encode()).hexdigest()[:10]
    on = "engine" if grant.resource.id.startswith("<") else grant.resource.id or grant.resource.project
    parts = (on, grant.role.rpartition("/")[2], grant.member.rpartition("/")[2].rpartition(":")[2])
    return "/".join([*(part.partition("@")[0] for part in parts), digest])


def make_grant(graph: Graph, grant: Grant) -> pulumi.CustomResource:
    name, on = grant_name(grant), grant.resource
    hosted = (
        engine_id
        for engine, engine_id in graph.generated.items()
        if isinstance(engine, EngineId)
        and (engine.project, engine.region, str(engine)) == (on.project, on.location, on.id)
    )
    on_id = next(hosted, on.id)
    if grant.custom_role:
        record = record_of(grant) | {"resource": vars(on) | {"id": on_id}}
        graph.provide(name, Bindable(name, grant=record, opts=graph.after(grant.member, grant.role, on)))
    binding: dict[str, Any] = {
        "role": grant.role,
        "member": grant.member,
        "opts": graph.after(
            grant.member,
            grant.role,
            on,
            name,
            delete_before_replace=True,  # the other order would revoke the binding that it had just made
            retain_on_delete=grant.kept_on_destroy or None,
        ),
    }
    if grant.condition:
        binding["condition"] = {"title": grant.condition.title, "expression": grant.condition.expression}
    made: pulumi.CustomResource
    match on.kind:
        case "project":
            made = gcp.projects.IAMMember(name, project=on.project, **binding)
        case "run_service":
            made = gcp.cloudrunv2.ServiceIamMember(
                name, project=on.project, location=on.location, name=on.id, **binding
            )
        case "engine":
            made = gcp.vertex.AiReasoningEngineIamMember(
                name, project=on.project, region=on.location, reasoning_engine=on_id, **binding
            )
        case "secret":
            made = gcp.secretmanager.SecretIamMember(name, project=on.project, secret_id=on.id, **binding)
        case "account":
            made = gcp.serviceaccount.IAMMember(name, service_account_id=on.name, **binding)
    graph.provide(grant.key, made)
    return made
