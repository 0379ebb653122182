"""A grant as Pulumi's state holds it."""

from collections.abc import Mapping
from typing import Any

from cxwire.wiring import Condition, Grant, Resource


def record_of(grant: Grant) -> dict[str, Any]:
    condition = {"condition": vars(grant.condition)} if grant.condition else {}
    return {"resource": vars(grant.resource), "role": grant.role, "member": grant.member, **condition}


def grant_from(record: Mapping[str, Any]) -> Grant:
    condition = Condition(**record["condition"]) if record.get("condition") else None
    resource = Resource(**record["resource"])
    return Grant(resource=resource, role=record["role"], member=record["member"], condition=condition)
