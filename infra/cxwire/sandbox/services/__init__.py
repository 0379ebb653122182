"""The emulated services. A new one is a module, and a line in the table here."""

from collections.abc import Callable

from cxwire.sandbox.emulator.api import Api, Site
from cxwire.sandbox.emulator.cloud import Cloud
from cxwire.sandbox.services import (
    accounts,
    agent_seeds,
    artifacts,
    builds,
    ces,
    ces_bundles,
    ces_conversations,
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
    seeds,
    stand_in_seeds,
    storage,
    tokens,
)
from cxwire.wiring import Wiring

# The modules here add methods to an API.
__all__ = [
    "SEEDS",
    "SERVICES",
    "ces_bundles",
    "ces_conversations",
    "ces_execution",
    "custom_roles",
    "deny",
    "knative",
    "pools",
]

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

# Each adds what a wiring expects to exist already. They run in order, at every start, so they add a thing
# through `cloud.first_time`: what a user has deleted since must stay deleted.
SEEDS: tuple[Callable[[Cloud, Wiring], None], ...] = (
    seeds.add_hosted_agents,
    seeds.add_repositories,
    seeds.add_secrets,
    lambda cloud, wiring: seeds.add_default_accounts(cloud),
    seeds.add_accounts,
    agent_seeds.seed,
    stand_in_seeds.add_stand_ins,
)
