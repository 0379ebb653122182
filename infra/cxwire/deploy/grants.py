"""Grants, always as single additive members, so that nobody else's are touched."""

from typing import Any

import pulumi
import pulumi_gcp as gcp

from cxwire.deploy.earlier import LEDGER
from cxwire.deploy.graph import Graph
from cxwire.deploy.records import record_of
from cxwire.deploy.resources import Bindable
from cxwire.deploy.subjects import grant_name
from cxwire.wiring import Grant


def make_grant(graph: Graph, grant: Grant) -> pulumi.CustomResource:
    name, on = grant_name(grant), grant.resource
    needed = (LEDGER, grant.member, grant.role, on)
    if grant.custom_role or grant.member in graph.wiring.google_agents:
        graph.provide(name, Bindable(name, grant=graph.filled(record_of(grant)), opts=graph.after(*needed)))
    inputs: dict[str, Any] = {
        key: graph.filled(getattr(on, field)) for key, field in on.type.member_inputs.items()
    }
    if grant.condition:
        inputs["condition"] = grant.condition.body
    module, _, member_class = on.type.member_class.partition(".")
    made: pulumi.CustomResource = getattr(getattr(gcp, module), member_class)(
        name,
        role=grant.role,
        member=graph.filled(grant.member),
        # The other order would revoke the binding that it had just made.
        opts=graph.options(grant, *needed, name, delete_before_replace=True),
        **inputs,
    )
    graph.provide(grant.key, made)
    return made
