"""A copy of real projects, made from a snapshot."""

import copy
from typing import Any
from urllib.parse import unquote

from cxwire.estate import Estate, Query, Unreadable
from cxwire.sandbox.emulator.access import account_exists, add_service_agent
from cxwire.sandbox.emulator.cloud import Cloud, Json, now
from cxwire.sandbox.launcher import STAND_IN_VALUE
from cxwire.sandbox.services.iam import add_account
from cxwire.sandbox.services.secrets import add_version

COPIED = "copied from a snapshot"
"""A key of the cloud's hidden data. Such a cloud is never seeded from a stack."""
# What the APIs require, and a snapshot leaves out.
_REQUIRED: dict[str, Json] = {
    "secretmanager secrets": {"replication": {"automatic": {}}},
    "agentregistry services": {"agentSpec": {"type": "NO_SPEC"}},
}


def copy_into(cloud: Cloud, estate: Estate) -> None:
    cloud.hidden[COPIED] = True
    for project, number in estate.numbers.items():
        cloud.add_project(project, number)
    answers = {
        query: copy.deepcopy(answer)
        for query, answer in sorted(estate.answers.items())
        if answer is not None and not isinstance(answer, Unreadable)
    }
    for verb, place in (("get", _add), ("list", _add_listed), ("getAncestry", _add_ancestors)):
        for query in (each for each in answers if each.verb == verb):
            place(cloud, estate, query, answers[query])
    for query in (each for each in answers if each.verb == "getIamPolicy"):
        _add_policy(cloud, estate.by_id(query.name), answers[query].get("bindings", []))


def _add(cloud: Cloud, estate: Estate, query: Query[Any], body: Json) -> None:
    resource, kind = estate.by_id(query.name), query.topic
    if kind == "cloudresourcemanager projects":
        cloud.get(resource).update(body)
        cloud.add_ancestors(body["projectId"], *filter(None, [body.get("parent")]))
    elif kind == "secretmanager versions":
        secret, version = resource.rpartition("/versions/")[0], body["name"].rpartition("/")[2]
        cloud.resources.setdefault(
            secret, {"name": secret.split("/", 3)[3]} | _REQUIRED["secretmanager secrets"]
        )
        while f"{secret}/versions/{version}" not in cloud.resources:
            add_version(cloud, secret, STAND_IN_VALUE.encode())
        cloud.get(f"{secret}/versions/{version}")["state"] = body.get("state", "ENABLED")
    elif kind == "iam serviceAccounts":
        add_account(cloud, cloud.project_of(resource), resource.rpartition("/")[2], body)
    elif resource not in cloud.resources:
        named = {"name": resource.split("/", 3)[3], "etag": cloud.etag()}
        stamps = {} if kind.startswith(("iam", "ces")) else {"createTime": now()}
        cloud.resources[resource] = _REQUIRED.get(kind, {}) | stamps | body | named


def _add_listed(cloud: Cloud, estate: Estate, query: Query[Any], bodies: list[Json]) -> None:
    for body in bodies:
        last = body["name"].rpartition("/")[2]
        if query.topic == "serviceusage services":
            cloud.enable(cloud.project_id(query.project), last)
        elif query.topic == "iam denypolicies":  # a snapshot has their names, and not their rules
            holder = estate.by_id(f"//{unquote(query.relative_name.split('/')[1])}")
            cloud.hidden.setdefault(f"deny {holder}", {})[last] = body
        else:
            _add(cloud, estate, Query("get", f"{query.name}/{last}"), body)


def _add_ancestors(cloud: Cloud, estate: Estate, query: Query[Any], found: list[Json]) -> None:
    names = (f"{each['resourceId']['type']}s/{each['resourceId']['id']}" for each in found[1:])
    cloud.add_ancestors(cloud.project_id(query.project), *names)


def _add_policy(cloud: Cloud, resource: str, bindings: list[Json]) -> None:
    cloud.resources.setdefault(resource, {"name": resource.split("/", 3)[3]})
    cloud.policies[resource] = {"etag": cloud.etag(), "bindings": bindings}
    for member in (member for binding in bindings for member in binding["members"]):
        kind, _, email = member.partition(":")
        if kind == "serviceAccount" and not account_exists(cloud, email):
            add_service_agent(cloud, email)
