"""The REST bodies of projects, policies, and what an app calls.

Each class lists the fields that cxwire reads, and a snapshot keeps no others.
"""

from typing import Annotated

from pydantic import GetPydanticSchema
from typing_extensions import TypedDict

from cxwire.estate.withheld import Labels, Url
from cxwire.wiring.values import ResourceName

Name = Annotated[ResourceName, GetPydanticSchema(lambda _, schema_of: schema_of(str))]
"""A field that `Estate` answers as a `ResourceName`, by the project's id. A snapshot keeps it as text."""


class ProjectBody(TypedDict, total=False):
    """A project. Its `name` has its number."""

    name: str
    projectId: str
    parent: str
    state: str


class AncestorId(TypedDict, total=False):
    type: str
    id: str


class Ancestor(TypedDict, total=False):
    resourceId: AncestorId


class Named(TypedDict, total=False):
    """An enabled API, a registry entry, an example or a deny policy."""

    name: Name
    displayName: str
    description: str


class ConditionBody(TypedDict, total=False):
    title: str
    description: str
    expression: str


class BindingBody(TypedDict, total=False):
    role: str
    members: list[str]
    condition: ConditionBody


class PolicyBody(TypedDict, total=False):
    bindings: list[BindingBody]


class RoleBody(TypedDict, total=False):
    name: str
    title: str
    description: str
    includedPermissions: list[str]
    stage: str
    deleted: bool


class AccountBody(TypedDict, total=False):
    name: Name
    email: str
    displayName: str
    description: str
    disabled: bool


class SecretBody(TypedDict, total=False):
    name: Name
    labels: Labels
    annotations: Labels


class SecretVersionBody(TypedDict, total=False):
    name: Name
    state: str


class Revision(TypedDict, total=False):
    serviceAccount: str


class ServiceBody(TypedDict, total=False):
    name: Name
    description: str
    labels: Labels
    annotations: Labels
    uri: Url
    urls: list[Url]
    ingress: str
    customAudiences: list[Url]
    defaultUriDisabled: bool
    invokerIamDisabled: bool
    template: Revision


class EngineSpec(TypedDict, total=False):
    serviceAccount: str
    identityType: str
    effectiveIdentity: str


class EngineBody(TypedDict, total=False):
    name: Name
    createTime: str
    displayName: str
    description: str
    labels: Labels
    spec: EngineSpec


class RegisteredInterface(TypedDict, total=False):
    url: Url
    protocolBinding: str


class RegisteredProtocol(TypedDict, total=False):
    type: str
    protocolVersion: str
    interfaces: list[RegisteredInterface]


class RegisteredAgentBody(TypedDict, total=False):
    name: Name
    displayName: str
    protocols: list[RegisteredProtocol]
