"""The emulated services. A new one is a module, and a line in the table here."""

from cxwire.sandbox.emulator.api import Api, Site
from cxwire.sandbox.services import (
    accounts,
    artifacts,
    builds,
    ces,
    ces_execution,
    ces_sessions,
    custom_roles,
    deny,
    engines,
    fronts,
    gemini_enterprise,
    kms,
    knative,
    pools,
    projects,
    registry,
    run,
    secrets,
    storage,
    tokens,
)

# These modules add methods to an API.
__all__ = ["SERVICES", "ces_execution", "custom_roles", "deny", "knative", "pools"]

# The first that serves a request gets it.
SERVICES: tuple[Api | Site, ...] = (
    projects.resource_manager,
    projects.service_usage,
    accounts.iam,
    tokens.api,
    tokens.info,
    secrets.api,
    run.api,
    artifacts.api,
    builds.api,
    builds.logs,
    fronts.agent_engine,
    engines.api,
    storage.api,
    kms.api,
    ces_sessions.inbound,
    ces.api,
    registry.api,
    gemini_enterprise.api,
    fronts.any_host,
)
