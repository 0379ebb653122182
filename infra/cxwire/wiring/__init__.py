"""Stack -> Wiring: frozen data, derived with no I/O and no Pulumi."""

from cxwire.wiring.derive import Wirable, load_wiring, wire
from cxwire.wiring.extension import recognise, target_at
from cxwire.wiring.iam import Condition, CustomRole, Grant, Reason, Resource
from cxwire.wiring.model import App, Connection, Tool, Wiring
from cxwire.wiring.targets import Target
from cxwire.wiring.unknowns import EngineId, Known, ProjectNumber, Reference, SecretVersion

__all__ = [
    "App",
    "Condition",
    "Connection",
    "CustomRole",
    "EngineId",
    "Grant",
    "Known",
    "ProjectNumber",
    "Reason",
    "Reference",
    "Resource",
    "SecretVersion",
    "Target",
    "Tool",
    "Wirable",
    "Wiring",
    "load_wiring",
    "recognise",
    "target_at",
    "wire",
]
