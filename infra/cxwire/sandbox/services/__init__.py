"""The emulated services. A new one is a module, and a line in the table here."""

from cxwire.sandbox.emulator.api import Api, Site
from cxwire.sandbox.services import (
    accounts,
    ces,
    ces_execution,
    ces_sessions,
    custom_roles,
    engines,
    fronts,
    gemini_enterprise,
    kms,
    pools,
    projects,
    registry,
    run,
    secrets,
    storage,
    tokens,
)

__all__ = ["SERVICES", "ces_execution", "custom_roles", "pools"]  # the modules add methods to an API

# The first that serves a request gets it.
SERVICES: tuple[Api | Site, ...] = (
    projects.resource_manager,
    projects.service_usage,
    accounts.iam,
    tokens.api,
    secrets.api,
    run.api,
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
