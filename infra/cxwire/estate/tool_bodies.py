"""The REST bodies of tools and toolsets.

Each class lists the fields that cxwire reads, and a snapshot keeps no others.
"""

from typing_extensions import TypedDict

from cxwire.estate.bodies import Name
from cxwire.estate.withheld import Code, FromVariable, OpenApiText, Url


class ApiKey(TypedDict, total=False):
    keyName: str
    apiKeySecretVersion: Name
    requestLocation: str


class OAuth(TypedDict, total=False):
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
    apiKeyConfig: ApiKey
    oauthConfig: OAuth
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
