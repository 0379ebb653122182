"""Hosting a remote on Cloud Run, from an image or from source."""

import hashlib
import os
from typing import Any

import pulumi
import pulumi_gcp as gcp

from cxwire.deploy import resources
from cxwire.deploy.archive import build_context
from cxwire.deploy.graph import Graph
from cxwire.deploy.state import LEDGER, name_of
from cxwire.estate.bridges import seal
from cxwire.wiring.bridges import SOURCE as BRIDGE
from cxwire.wiring.model import Api
from cxwire.wiring.owned import Build, RunService


def create_store(graph: Graph, build: Build) -> None:
    apis = (Api(build.project, each) for each in (build.api, "storage.googleapis.com"))
    made = resources.BuildStore(
        name_of(build),
        repository=vars(build.repository),
        bucket=build.bucket,
        owner=graph.owner_of(build),
        opts=graph.options(build, LEDGER, *apis),
    )
    graph.provide_owned(build, made)


def host_on_cloud_run(
    graph: Graph, service: RunService, opts: pulumi.ResourceOptions
) -> pulumi.CustomResource:
    envs = [{"name": name, "value": graph.filled(value)} for name, value in sorted(service.env.items())]
    for name, secret in sorted(service.secrets.items()):
        reference = {"secret": secret.name, "version": graph.filled(secret.version)}
        envs.append({"name": name, "value_source": {"secret_key_ref": reference}})
    container = {
        "image": service.image or _built(graph, service),
        "ports": {"container_port": service.port},
        "envs": envs,
        "resources": {
            "limits": {"cpu": str(service.cpu), "memory": service.memory},
            "cpu_idle": not service.cpu_always_allocated,
        },
    }
    template: Any = {
        "service_account": service.account.email,
        "scaling": {"min_instance_count": service.min_instances, "max_instance_count": service.max_instances},
        "containers": [container],
        **({"timeout": f"{service.timeout_seconds}s"} if service.timeout_seconds else {}),
    }
    mark, is_bridge = graph.mark_of(service), service.source == BRIDGE
    return gcp.cloudrunv2.Service(
        name_of(service),
        project=service.project,
        location=service.region,
        name=service.id,
        description=graph.filled(service.env, lambda env: f"{seal(env)} {mark}") if is_bridge else mark,
        ingress="INGRESS_TRAFFIC_ALL",  # CES calls from outside the project's network; IAM keeps it private
        custom_audiences=[service.audience] if service.audience else None,
        deletion_protection=service.on_removal == "refuse",
        template=template,
        opts=opts,
    )


def _built(graph: Graph, service: RunService) -> pulumi.Output[str]:
    """The service waits for its image, so a build that fails leaves the running revision alone."""
    build = service.build
    assert build
    for shared in graph.providing((build.repository, "image")):
        assert isinstance(shared, resources.Image)
        return shared.image
    grants = [grant for grant in graph.wiring.grants if grant.member == build.account.member]
    apis = (api for api in graph.wiring.apis if api.project == build.project)
    opts = graph.after(*apis, build.repository, *(grant.key for grant in grants))
    made = resources.Image(
        name_of(build),
        repository=vars(build.repository),
        bucket=build.bucket,
        account=build.account.email,
        folder="" if build.source == BRIDGE else os.path.relpath(build.source),
        digest=hashlib.sha256(build_context(build.source, packed=False)).hexdigest(),
        opts=graph.settled(opts, grants),
    )
    graph.provide((build.repository, "image"), made)
    return made.image
