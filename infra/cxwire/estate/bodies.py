"""The REST bodies that Google answers with.

Each class lists the fields that cxwire reads, and a snapshot keeps no others. Text that often holds a key has
a type of its own, such as `Url` or `Code`, which says how much of it a snapshot keeps.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated

from pydantic import AfterValidator, GetPydanticSchema
from typing_extensions import TypedDict

from cxwire.estate.outline import outline
from cxwire.wiring.values import ResourceName

WITHHELD = "(withheld)"
# It makes guessing a short key in an address slow. Changing it would void every waiver that has a digest.
_ROUNDS = 5_000
_BRIDGE_ADDRESSES = ("BRIDGE_URL", "BRIDGE_TOKEN_URL")
_BRIDGE_PLAIN = re.compile(
    "BRIDGE_(BINDING|VERSION|TENANT|SEND|INPUTS|OPERATIONS|TIMEOUT_SECONDS|CONNECTION"
    "|AUTH|SECRET_VERSION|KEY_HEADER|KEY_QUERY|CLIENT_ID|SCOPES|ACCOUNT)"
)


def bare_url(url: str) -> str:
    """The URL without its user, password, query and fragment."""
    return re.sub(r"(?<=//)[^/]*@", "", re.split(r"[?#]", url)[0])


@lru_cache(4096)  # a draft and its versions mostly hold the same
def slow_digest(text: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", text.encode(), b"cxwire audit", _ROUNDS, 10).hex()


def bridge_settings(variables: Mapping[str, str]) -> dict[str, str]:
    """What is kept of a service's environment: nothing, unless the service is a bridge.

    A digest stands for an address's query and for a tool's definition. Of any variable that is not a
    bridge's own, only the name is kept. Keeping it twice changes nothing.
    """

    def kept(name: str, value: str) -> str:
        if not name.startswith("BRIDGE_"):
            return WITHHELD
        shown = bare_url(value) if name in _BRIDGE_ADDRESSES else ""
        if _BRIDGE_PLAIN.fullmatch(name) or re.fullmatch("(#[0-9a-f]{20})?", value.removeprefix(shown)):
            return value
        return f"{shown}#{slow_digest(value)}"

    is_bridge = "BRIDGE_URL" in variables and not variables.keys().isdisjoint(
        {"BRIDGE_BINDING", "BRIDGE_AUTH"}
    )
    return {name: kept(name, value) for name, value in sorted(variables.items())} if is_bridge else {}


def _variable_only(value: str) -> str:
    return value if re.fullmatch(r"\$context\.variables\.[\w.-]+", value) else "$context.variables.withheld"


def _references_only(instruction: str) -> str:
    return "\n".join(dict.fromkeys(re.findall(r"\{@(?:TOOL|AGENT):[^{}\n]*\}", instruction)))


def _marks_only(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key == "managed-by" or key.startswith("cxwire")}


Url = Annotated[str, AfterValidator(bare_url)]
Code = Annotated[str, AfterValidator(lambda _: f"# {WITHHELD}")]
FromVariable = Annotated[str, AfterValidator(_variable_only)]
Instruction = Annotated[str, AfterValidator(_references_only)]
MOVE_NOTE = re.compile(r"\[cxwire: ([\w-]+) moved on to ([\w-]+) at ([\dT:-]+Z)\]")
Notes = Annotated[str, AfterValidator(lambda text: " ".join(each[0] for each in MOVE_NOTE.finditer(text)))]
Labels = Annotated[dict[str, str], AfterValidator(_marks_only)]
OpenApiText = Annotated[str, AfterValidator(lambda text: json.dumps(outline(text, bare_url)))]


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


class EnvVar(TypedDict, total=False):
    name: str
    value: str


def _bridges_only(env: list[EnvVar]) -> list[EnvVar]:
    kept = bridge_settings({each.get("name", ""): each.get("value", "") for each in env})
    return [{"name": name, "value": value} for name, value in kept.items()]


class Container(TypedDict, total=False):
    env: Annotated[list[EnvVar], AfterValidator(_bridges_only)]


class RevisionTemplate(TypedDict, total=False):
    """An earlier release's snapshot has no `containers`."""

    serviceAccount: str
    containers: list[Container]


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
    template: RevisionTemplate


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


class ApiKeyConfig(TypedDict, total=False):
    keyName: str
    apiKeySecretVersion: Name
    requestLocation: str


class OAuthConfig(TypedDict, total=False):
    oauthGrantType: str
    clientId: str
    clientSecretVersion: Name
    tokenEndpoint: Url
    scopes: list[str]


class BearerToken(TypedDict, total=False):
    token: FromVariable


class AccountToken(TypedDict, total=False):
    serviceAccount: str
    scopes: list[str]


class Present(TypedDict, total=False):
    """A message of which only the presence counts."""


class ApiAuthentication(TypedDict, total=False):
    apiKeyConfig: ApiKeyConfig
    oauthConfig: OAuthConfig
    bearerTokenConfig: BearerToken
    serviceAccountAuthConfig: AccountToken
    serviceAgentIdTokenAuthConfig: Present


class CardInterface(TypedDict, total=False):
    url: Url
    protocolBinding: str
    protocolVersion: str
    tenant: str


class CardSkill(TypedDict, total=False):
    id: str
    name: str
    description: str
    tags: list[str]
    examples: list[str]
    inputModes: list[str]
    outputModes: list[str]


class CardBody(TypedDict, total=False):
    name: str
    description: str
    version: str
    supportedInterfaces: list[CardInterface]
    skills: list[CardSkill]


class Certificate(TypedDict, total=False):
    displayName: str
    cert: str


class TlsConfig(TypedDict, total=False):
    caCerts: list[Certificate]


class Directory(TypedDict, total=False):
    service: Name


class DataStore(TypedDict, total=False):
    name: str


class DataStoreSource(TypedDict, total=False):
    dataStore: DataStore


class EngineSource(TypedDict, total=False):
    engine: str


class Backend(TypedDict, total=False):
    """What a tool, a toolset or a hand-off agent leads to. Each type of them has some of these fields."""

    name: str
    description: str
    apiAuthentication: ApiAuthentication
    agentCard: CardBody
    agentRegistry: str
    inputVariableMapping: dict[str, str]
    outputVariableMapping: dict[str, str]
    statefulAgent: bool
    openApiSchema: OpenApiText
    ignoreUnknownFields: bool
    serverAddress: Url
    customHeaders: dict[str, FromVariable]
    tlsConfig: TlsConfig
    serviceDirectoryConfig: Directory
    connection: str
    dataStoreSource: DataStoreSource
    engineSource: EngineSource
    fileCorpus: str
    contextUrls: list[Url]
    agent: str
    pythonCode: Code


class Script(TypedDict, total=False):
    pythonCode: Code
    disabled: bool


class Fake(TypedDict, total=False):
    enableFakeMode: bool
    codeBlock: Script


class ToolBody(TypedDict, total=False):
    """A tool or a toolset. It has one `Backend`, whose key says its type."""

    name: Name
    displayName: str
    description: str
    updateTime: str
    executionType: str
    timeout: str
    toolFakeConfig: Fake
    remoteAgentTool: Backend
    openApiTool: Backend
    mcpTool: Backend
    connectorTool: Backend
    dataStoreTool: Backend
    fileSearchTool: Backend
    googleSearchTool: Backend
    pythonFunction: Backend
    agentTool: Backend
    clientFunction: Backend
    systemTool: Backend
    widgetTool: Backend
    openApiToolset: Backend
    mcpToolset: Backend
    connectorToolset: Backend


class VariableType(TypedDict, total=False):
    type: str


class Variable(TypedDict, total=False):
    name: str
    description: str
    schema: VariableType


class AudioRecording(TypedDict, total=False):
    gcsBucket: str
    gcsPathPrefix: str


class BigQueryExport(TypedDict, total=False):
    enabled: bool
    project: str
    dataset: str


class CloudLogging(TypedDict, total=False):
    enableCloudLogging: bool


class Logging(TypedDict, total=False):
    audioRecordingConfig: AudioRecording
    unredactedAudioRecordingConfig: AudioRecording
    evaluationAudioRecordingConfig: AudioRecording
    bigqueryExportSettings: BigQueryExport
    unredactedBigqueryExportSettings: BigQueryExport
    cloudLoggingSettings: CloudLogging


class Origins(TypedDict, total=False):
    allowedOrigins: list[Url]
    enforcementScope: str


class WidgetSecurity(TypedDict, total=False):
    enablePublicAccess: bool
    enableOriginCheck: bool
    enableRecaptcha: bool
    allowedOrigins: list[Url]


class Widget(TypedDict, total=False):
    securitySettings: WidgetSecurity


class Channel(TypedDict, total=False):
    channelType: str
    webWidgetConfig: Widget


class ModelSettings(TypedDict, total=False):
    model: str


class AppBody(TypedDict, total=False):
    name: Name
    displayName: str
    description: str
    metadata: Labels
    locked: bool
    rootAgent: Name
    globalInstruction: Instruction
    modelSettings: ModelSettings
    variableDeclarations: list[Variable]
    predefinedVariableDeclarations: list[Variable]
    loggingSettings: Logging
    vpcScSettings: Origins
    defaultChannelProfile: Channel


class AttachedToolset(TypedDict, total=False):
    toolset: Name
    toolIds: list[str]


class HandOff(TypedDict, total=False):
    a2aConfig: Backend


class Transfer(TypedDict, total=False):
    pythonCodeCondition: Script


class TransferRule(TypedDict, total=False):
    childAgent: str
    direction: str
    deterministicTransfer: Transfer


class AgentBody(TypedDict, total=False):
    name: Name
    displayName: str
    description: str
    instruction: Instruction
    tools: list[Name]
    toolsets: list[AttachedToolset]
    childAgents: list[Name]
    llmAgent: Present
    remoteA2aAgent: HandOff
    remoteDialogflowAgent: Backend
    transferRules: list[TransferRule]
    beforeAgentCallbacks: list[Script]
    afterAgentCallbacks: list[Script]
    beforeModelCallbacks: list[Script]
    afterModelCallbacks: list[Script]
    beforeToolCallbacks: list[Script]
    afterToolCallbacks: list[Script]


class GuardrailCode(TypedDict, total=False):
    beforeAgentCallback: Script
    afterAgentCallback: Script
    beforeModelCallback: Script
    afterModelCallback: Script


class GuardrailBody(TypedDict, total=False):
    name: Name
    displayName: str
    enabled: bool
    codeCallback: GuardrailCode


class Contents(TypedDict, total=False):
    app: AppBody
    agents: list[AgentBody]
    tools: list[ToolBody]
    toolsets: list[ToolBody]
    guardrails: list[GuardrailBody]
    examples: list[Named]


class VersionBody(TypedDict, total=False):
    name: Name
    displayName: str
    description: Notes
    createTime: str
    snapshot: Contents


class DatasetBody(TypedDict, total=False):
    name: Name
    displayName: str


class Allocation(TypedDict, total=False):
    id: str
    appVersion: Name
    trafficPercentage: int


class Split(TypedDict, total=False):
    state: str
    trafficAllocations: list[Allocation]


class Experiment(TypedDict, total=False):
    versionRelease: Split


class DeploymentBody(TypedDict, total=False):
    name: Name
    displayName: str
    appVersion: Name
    channelProfile: Channel
    experimentConfig: Experiment
    createTime: str
    updateTime: str


class SecuritySettingsBody(TypedDict, total=False):
    name: Name
    endpointControlPolicy: Origins
