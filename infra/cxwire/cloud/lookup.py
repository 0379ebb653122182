"""Looks up what a stack cannot state: project numbers, ids of hosted engines, and secret versions."""

import json
from collections.abc import Iterable

from cxwire.cloud.ces.api import find
from cxwire.cloud.errors import ApiError, advising
from cxwire.cloud.libraries import resource_manager
from cxwire.cloud.secrets import newest_version
from cxwire.cloud.session import Json, Session
from cxwire.errors import CxwireError
from cxwire.wiring import EngineId, Known, ProjectNumber, Reference, Resource, SecretVersion
from cxwire.wiring.unknowns import EarlierId, EngineIdentity
from cxwire.wiring.values import ResourceName


def project_number(session: Session, project: str) -> str:
    with advising(f"Check the id {project}, and that you have resourcemanager.projects.get there.", 403, 404):
        found = resource_manager(session, "get_project", {"name": f"projects/{project}"})
    return ResourceName(found["name"]).project


def numbered(session: Session, name: str) -> str:
    """A resource's name with its project's number."""
    project = ResourceName(name).project
    return (
        name
        if project.isdigit()
        else name.replace(f"/{project}/", f"/{project_number(session, project)}/", 1)
    )


def find_engine(session: Session, engine: EngineId) -> Json | None:
    """The engine with this display name, or None before it is deployed."""
    url = Resource("engine", engine.project, "", engine.region).url.rstrip("/")
    wanted = f"display_name={json.dumps(engine.display_name, ensure_ascii=False)}"
    try:
        found = list(session.pages(url, "reasoningEngines", filter=wanted))
    except ApiError as error:
        if error.api_disabled:
            return None
        raise
    if found[1:]:
        raise several_engines(engine, (each["name"] for each in found))
    return found[0] if found else None


def several_engines(engine: EngineId, names: Iterable[str]) -> CxwireError:
    ids = ", ".join(ResourceName(name).id for name in names)
    return CxwireError(
        f"Several engines in {engine.project} are named {engine.display_name}: {ids}.",
        "Run `pulumi up`, which deletes one that a repeated request made, and names any other.",
    )


def resolve(references: Iterable[Reference], session: Session) -> Known:
    """The values of `references`, less those that have not been deployed yet."""

    def value(reference: Reference) -> str | None:
        match reference:
            case ProjectNumber(project):
                return project_number(session, project)
            case SecretVersion(project, secret):
                return newest_version(session, f"projects/{project}/secrets/{secret}")
            case EarlierId(name):
                return name if find(session, name) else None
            case EngineIdentity(engine):
                found = find_engine(session, engine)
                return f"principal://{found['spec']['effectiveIdentity']}" if found else None
            case EngineId():
                return ResourceName((find_engine(session, reference) or {}).get("name", "")).id
        return None

    return {reference: found for reference in dict.fromkeys(references) if (found := value(reference))}
