"""The REST bodies of an app and of what is in it, tools aside.

Each class lists the fields that cxwire reads, and a snapshot keeps no others.
"""

from typing_extensions import TypedDict

from cxwire.estate.bodies import Name, Named
from cxwire.estate.tool_bodies import Backend, Present, Script, ToolBody
from cxwire.estate.withheld import Instruction, Labels, Url


class VariableType(TypedDict, total=False):
    type: str


class Variable(TypedDict, total=False):
    name: str
    description: str
    schema: VariableType


class Recording(TypedDict, total=False):
    gcsBucket: str
    gcsPathPrefix: str


class BigQueryExport(TypedDict, total=False):
    enabled: bool
    project: str
    dataset: str


class CloudLogging(TypedDict, total=False):
    enableCloudLogging: bool


class Logging(TypedDict, total=False):
    audioRecordingConfig: Recording
    unredactedAudioRecordingConfig: Recording
    evaluationAudioRecordingConfig: Recording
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
    createTime: str
    snapshot: Contents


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


class SecuritySettingsBody(TypedDict, total=False):
    name: Name
    endpointControlPolicy: Origins
