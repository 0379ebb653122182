"""What a hosted agent needs: its settings, its callees' URLs, its roles, and its image or its build."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from cxwire.stack.hosting import Hosting, url_variable
from cxwire.wiring.extension import Contribution
from cxwire.wiring.iam import Condition, Grant, Reason, Resource, service_agent_member
from cxwire.wiring.model import Api
from cxwire.wiring.names import digest
from cxwire.wiring.owned import Account, Build, Hosted
from cxwire.wiring.scope import Scope
from cxwire.wiring.targets import Target
from cxwire.wiring.values import Member

_IMAGE_READER = "roles/artifactregistry.reader"
_PUBLIC_IMAGES = ("cloudrun", "google-samples")


def shared_settings(
    name: str, deploy: Hosting, targets: Mapping[str, Target], scope: Scope
) -> dict[str, Any]:
    """The arguments of `Hosted` that every platform takes from the same keys."""
    urls = {url_variable(called): targets[called].url for called in deploy.calls if targets[called].url}
    return {
        **{key: getattr(deploy, key) for key in ("image", "source", "port", "cpu")},
        "remote": name,
        "memory": deploy.memory_limit,
        "min_instances": deploy.min_instances,
        "max_instances": deploy.max_instances,
        "env": deploy.env | urls,
        "path": ("remotes", name, "deploy"),
        "hand_over": scope.stack.remotes[name].hand_over,
    }


def running(hosted: Hosted, member: Member, deploy: Hosting) -> Contribution:
    """The agent itself, its account, and the roles that the stack gives it."""
    because = (Reason.of(f"{hosted.remote} runs with it", "runtime", (*hosted.path, "roles")),)
    project = Resource("project", hosted.project)
    return Contribution(
        owned=(hosted.account, hosted) if hosted.account else (hosted,),
        grants=tuple(Grant(resource=project, role=r, member=member, because=because) for r in deploy.roles),
        member=member,
        calls=deploy.calls,
    )


def image_store(image: str | None) -> Resource | None:
    """The repository that holds an image, if Google does. For gcr.io, which hides that, its project."""
    project = r"(?:(?P<domain>[\w-]+\.[\w.-]+)/)?(?P<project>[\w-]+)"
    found = re.match(rf"(?P<location>[a-z\d-]+)-docker\.pkg\.dev/{project}/(?P<id>[\w-]+)/", image or "")
    found = found or re.match(rf"(?:\w+\.)?gcr\.io/{project}/", image or "")
    if found is None:
        return None
    parts = found.groupdict("")
    owner = ":".join(filter(None, [parts["domain"], parts["project"]]))
    return (
        Resource("repository", owner, parts["id"], parts["location"])
        if "id" in parts
        else Resource("project", owner)
    )


def pulling(hosted: Hosted, agent_domain: str, scope: Scope, *, unless_in: str = "") -> Contribution:
    """Lets the platform's service agent read the image. Where the stack may not grant, the owner must."""
    store = image_store(hosted.image)
    if store is None or store.project in (unless_in, *_PUBLIC_IMAGES):
        return Contribution()
    agent = service_agent_member(scope.number(hosted.project), agent_domain)
    grant = Grant(
        resource=store,
        role=_IMAGE_READER,
        member=agent,
        because=(Reason.of(f"{hosted.remote} pulls its image", "runtime", (*hosted.path, "image")),),
        manual=not scope.listed(store.project),
    )
    return Contribution(grants=(grant,), google_agents={agent: Api(hosted.project, hosted.api)})


_BUILD_APIS = ("cloudbuild", "storage", "logging")


def build_of(project: str, region: str, name: str, source: Path) -> Build:
    """`name` is that of the service, or one for all the services that share the image."""
    mark = digest(f"{project}/{region}/{name}")
    return Build(
        project,
        name=name,
        source=source,
        account=Account(project, f"{name[:17]}-build-{mark[:6]}"),
        bucket=f"cxwire-source-{mark[:16]}",
        repository=Resource("repository", project, f"cxwire-{name}", region),
    )


def building(build: Build, reason: str) -> Contribution:
    """The build, with an account that can do nothing else."""
    project, account = build.project, replace(build.account, path=build.path, hand_over=build.hand_over)
    own_source = Condition(
        title=f"cxwire: the source of {build.name}",
        expression=f'resource.name.startsWith("projects/_/buckets/{build.bucket}/")',
    )
    because = (Reason.of(reason, "build", build.path or ("remotes",)),)
    needs = (
        (Resource("project", project), "roles/logging.logWriter", None),
        (Resource("project", project), "roles/storage.objectViewer", own_source),
        (build.repository, "roles/artifactregistry.writer", None),
    )
    return Contribution(
        owned=(account, build),
        grants=tuple(
            Grant(resource=on, role=role, member=build.account.member, condition=condition, because=because)
            for on, role, condition in needs
        ),
        apis=tuple(Api(project, f"{name}.googleapis.com") for name in _BUILD_APIS),
    )
