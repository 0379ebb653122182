"""What building a Cloud Run service from its source needs: an account that can do that and nothing else."""

from cxwire.wiring.extension import Contribution
from cxwire.wiring.iam import Condition, Grant, Reason, Resource
from cxwire.wiring.model import Api
from cxwire.wiring.names import digest
from cxwire.wiring.owned import Account, Build, RunService

_APIS = ("cloudbuild", "storage", "logging")


def building(service: RunService) -> Contribution:
    assert service.source
    project, unique = service.project, digest(service.label)
    account_id = f"{service.id[:17]}-build-{unique[:6]}"
    build = Build(
        project,
        service=service.resource,
        source=service.source,
        account=Account(project, account_id, path=service.path, hand_over=service.hand_over),
        bucket=f"cxwire-source-{unique[:16]}",
        repository=Resource("repository", project, f"cxwire-{service.id}", service.region),
        path=service.path,
        hand_over=service.hand_over,
    )
    own_source = Condition(
        title=f"cxwire: the source of {service.id}",
        expression=f'resource.name.startsWith("projects/_/buckets/{build.bucket}/")',
    )
    because = (Reason.of(f"{service.remote} is built from source", "build", service.path),)
    needs = (
        (Resource("project", project), "roles/logging.logWriter", None),
        (Resource("project", project), "roles/storage.objectViewer", own_source),
        (build.repository, "roles/artifactregistry.writer", None),
    )
    return Contribution(
        owned=(build.account, build),
        grants=tuple(
            Grant(resource=on, role=role, member=build.account.member, condition=condition, because=because)
            for on, role, condition in needs
        ),
        apis=tuple(Api(project, f"{name}.googleapis.com") for name in _APIS),
    )
