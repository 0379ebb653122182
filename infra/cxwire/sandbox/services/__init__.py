"""The emulated services. A new one is a module, and a line in the table here."""

from cxwire.sandbox.emulator.api import GoogleApi, Site
from cxwire.sandbox.services import (
    artifacts,
    builds,
    ces,
    ces_bundles,
    ces_conversations,
    ces_evaluations,
    ces_execution,
    ces_sessions,
    engines,
    fronts,
    gemini_enterprise,
    iam,
    kms,
    logs,
    monitoring,
    projects,
    registry,
    run,
    secrets,
    storage,
    tokens,
)

# Importing these modules adds their methods to the API in `ces`.
__all__ = ["SERVICES", "ces_bundles", "ces_conversations", "ces_evaluations", "ces_execution"]

# The first that serves a request gets it.
SERVICES: tuple[GoogleApi | Site, ...] = (
    projects.resource_manager,
    projects.service_usage,
    iam.api,
    tokens.api,
    tokens.info,
    secrets.api,
    run.api,
    artifacts.api,
    builds.api,
    logs.api,
    monitoring.api,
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
