"""Who can really call in, and where data can really go: a pure function of a `Wiring` and an `Estate`."""

from cxwire.audit.judge import audit, changes
from cxwire.audit.lines import Audit, Inbound, Outbound

__all__ = ["Audit", "Inbound", "Outbound", "audit", "changes"]
