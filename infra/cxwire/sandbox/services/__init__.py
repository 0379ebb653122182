"""The emulated services. A new one is a module, and a line in the tables here."""

from collections.abc import Callable

from cxwire.sandbox.emulator.api import Api, Site
from cxwire.sandbox.emulator.cloud import Cloud
from cxwire.sandbox.services import (
    accounts,
    agent_seeds,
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
    seeds,
    storage,
    tokens,
)
from cxwire.stack import Stack

__all__ = ["SEEDS", "SERVICES", "ces_execution", "custom_roles", "pools"]  # the modules add methods to an API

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

# Each adds what a stack expects to exist already. They run in order, at every start, so they
# add a thing through `cloud.first_time`: what a user has deleted since must stay deleted.
SEEDS: tuple[Callable[[Cloud, Stack], None], ...] = (
    seeds.add_hosted_agents,
    seeds.add_secrets,
    seeds.add_accounts,
    agent_seeds.seed,
)
