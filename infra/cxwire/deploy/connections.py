"""The component: all the resources of one stack."""

from collections.abc import Iterable
from pathlib import Path

import pulumi
from pulumi.runtime.mocks import MockMonitor

from cxwire.card_files import card_files, write_folder
from cxwire.cloud.one_identity import as_one_identity
from cxwire.deploy import identities, secrets, studio
from cxwire.deploy.agent_engine import host_on_agent_engine
from cxwire.deploy.cloud_run import host_on_cloud_run
from cxwire.deploy.grants import make_grant
from cxwire.deploy.graph import Graph
from cxwire.deploy.guard import guard_what_is_used
from cxwire.deploy.leftovers import Leftovers
from cxwire.deploy.preflight import Findings, preflight
from cxwire.deploy.registry import register
from cxwire.stack import Stack
from cxwire.stack.remotes import AgentEngine, CloudRun
from cxwire.text import printable
from cxwire.wiring import Wiring, wire
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.iam import GrantKey
from cxwire.wiring.kinds import target_of
from cxwire.wiring.kinds.agent_engine import hosted_engine
from cxwire.wiring.model import Json


class Connections(pulumi.ComponentResource):
    """APIs, identities, secrets, hosted agents, grants and tools for `stack`.

    `cards_folder` is replaced by the card files on `up`. `name` is in no child's identity, but the type of
    a `parent` in `opts` is: changing that needs an alias, or Pulumi revokes what it has just granted.
    Raises `CxwireError` before anything is registered.
    """

    def __init__(
        self,
        name: str,
        stack: Stack,
        opts: pulumi.ResourceOptions | None = None,
        *,
        cards_folder: Path | None = None,
    ) -> None:
        opts = as_one_identity(opts)
        # Under Pulumi's mocks, as in `cxwire check` and in tests, there are no credentials and no config.
        offline = isinstance(pulumi.runtime.settings.get_monitor(), MockMonitor)
        values = dict.fromkeys(stack.secrets, "offline") if offline else secrets.configured_values(stack)
        found = Findings() if offline else preflight(stack)
        self.wiring: Wiring = wire(stack, found.known)
        leftovers = Leftovers()
        if not offline:
            leftovers.find(stack, self.wiring)
        super().__init__("cxwire:index:Connections", name, None, opts)

        graph, wiring = Graph(self, stack, found.known, leftovers), self.wiring
        identities.enable_apis(graph, wiring)
        identities.create_service_agents(graph, wiring)
        identities.create_custom_roles(graph, wiring)
        self.accounts = identities.create_accounts(graph, wiring, found.unread_accounts)
        secrets.store_secrets(graph, values)
        self.grants: dict[GrantKey, pulumi.CustomResource] = {}
        self._grant(graph, on_hosted_too=False)
        self.hosted = self._host(graph)
        self._grant(graph, on_hosted_too=True)
        studio.create_apps(graph, wiring)
        self.tools = studio.create_tools(graph, wiring)
        studio.attach_tools(graph, wiring)
        for entry in wiring.registry_entries:
            register(graph, entry)
        guard_what_is_used(graph, wiring, self.hosted)

        self.agent_cards = {
            target.name: self._card(graph, target.name) for target in wiring.remotes_with_cards
        }
        self.inbound_urls = {key: wiring.targets[key].send_url for key in wiring.apps}
        if cards_folder and not offline and not pulumi.runtime.is_dry_run():
            graph.once_known(
                graph.generated,
                lambda scope: write_folder(cards_folder, card_files(wire(stack, scope.known)), owned=True),
            )
        self._tell_the_user(found.warnings)
        self.register_outputs({"inbound_urls": self.inbound_urls})

    def _grant(self, graph: Graph, *, on_hosted_too: bool) -> None:
        """A hosted service starts after its own account's grants, and before the grants on it."""
        remotes = graph.stack.remotes.items()
        hosted = {
            self.wiring.targets[name].resource for name, remote in remotes if getattr(remote, "deploy", None)
        }
        for grant in self.wiring.grants:
            if (
                not grant.manual
                and grant.key not in self.grants
                and (on_hosted_too or grant.resource not in hosted)
            ):
                self.grants[grant.key] = make_grant(graph, grant)

    def _host(self, graph: Graph) -> dict[str, pulumi.CustomResource]:
        hosted: dict[str, pulumi.CustomResource] = {}
        for name, remote in graph.stack.remotes.items():
            target = self.wiring.targets[name]
            if isinstance(remote, CloudRun) and remote.deploy:
                hosted[name] = host_on_cloud_run(graph, self.wiring, target, remote, remote.deploy)
            elif isinstance(remote, AgentEngine) and remote.deploy:
                engine = hosted_engine(name, remote, graph.stack)
                hosted[name] = host_on_agent_engine(graph, target, engine, remote.deploy)
        return hosted

    def _card(self, graph: Graph, name: str) -> pulumi.Input[Json]:
        target = self.wiring.targets[name]
        if not target.pending:
            return target.ces_card()
        return graph.once_known(target.pending, lambda scope: target_of(name, scope).ces_card())

    def _tell_the_user(self, warnings: Iterable[str]) -> None:
        for warning in (*self.wiring.warnings, *warnings):
            pulumi.log.warn(printable(warning), self)
        for grant in (grant for grant in self.wiring.grants if grant.manual):
            reasons = ", ".join(grant.because)
            pulumi.log.info(f"For {reasons}, the owner of the target must run: {gcloud_command(grant)}", self)
