"""The component: all the resources of one stack."""

from collections.abc import Hashable
from pathlib import Path

import pulumi

from cxwire.card_files import card_files, refuse_inputs, write_folder
from cxwire.cloud.one_identity import as_one_identity
from cxwire.deploy import bookkeeping, identities, secrets, studio
from cxwire.deploy.agent_engine import host_on_agent_engine
from cxwire.deploy.cloud_run import create_store, host_on_cloud_run
from cxwire.deploy.earlier import COMPONENT, LEDGER, Earlier
from cxwire.deploy.grants import make_grant
from cxwire.deploy.graph import Graph, owner_name
from cxwire.deploy.preflight import Course, first_course, preflight
from cxwire.deploy.private import is_offline, recorded_state, send_registered
from cxwire.deploy.registry import register
from cxwire.text import printable
from cxwire.wiring import Wirable, Wiring, wire
from cxwire.wiring.gcloud import gcloud_command
from cxwire.wiring.iam import GrantKey
from cxwire.wiring.model import Api
from cxwire.wiring.owned import Build, Engine, Hosted, RegistryEntry, RunService
from cxwire.wiring.unknowns import references


class Connections(pulumi.ComponentResource):
    """APIs, identities, secrets, hosted agents, grants and tools for `stack`.

    `up` writes the card files into `cards_folder`. `name` is in no child's identity, but the type of a
    `parent` in `opts` is: changing that needs an alias, or Pulumi revokes what it has just granted.
    Raises `CxwireError` before anything is registered.
    """

    def __init__(
        self,
        name: str,
        stack: Wirable,
        opts: pulumi.ResourceOptions | None = None,
        *,
        cards_folder: Path | None = None,
    ) -> None:
        opts, wiring, preview = as_one_identity(opts), wire(stack), pulumi.runtime.is_dry_run()
        if cards_folder:
            refuse_inputs(cards_folder, wiring)
        if offline := is_offline():
            values, course = dict.fromkeys(wiring.secrets, "offline"), first_course(wiring)
        else:
            values = secrets.configured_values(wiring)
            course = preflight(wiring, Earlier.of(recorded_state()), owner_name(wiring), preview=preview)
        self.wiring: Wiring = course.wiring

        super().__init__(COMPONENT, name, None, opts)
        graph, wiring = Graph(self, course), self.wiring
        bookkeeping.open_ledger(graph)
        send_registered()  # so that the providers start while the program goes on
        identities.enable_apis(graph)
        identities.create_service_agents(graph)
        send_registered()
        identities.create_custom_roles(graph)
        self.accounts = identities.create_accounts(graph)
        secrets.store_secrets(graph, values)
        for build in wiring.owned_of(Build):
            create_store(graph, build)
        self.grants: dict[GrantKey, pulumi.CustomResource] = {}
        self.hosted = self._host_and_grant(graph)
        studio.create_apps(graph)
        calls = {each.path: each for each in wiring.connections}
        self.tools = {
            (tool.app_key, tool.remote): studio.create_tool(graph, tool, calls[tool.path])
            for tool in wiring.all_tools
            if tool.managed
        }
        studio.attach_tools(graph)
        for entry in wiring.owned_of(RegistryEntry):
            register(graph, entry)
        bookkeeping.carry_over(graph)
        bookkeeping.close_with_guard(graph)

        self.agent_cards = {each.name: graph.filled(each.ces_card()) for each in wiring.remotes_with_cards}
        self.inbound_urls = {key: wiring.targets[key].send_url for key in wiring.studio}
        if cards_folder and not offline and not preview:
            _write_cards(graph, cards_folder)
        self._tell_the_user(course)
        # A preview can read the state only of a stack that has an output.
        pulumi.export("held", sorted(course.ledger.held))
        self.register_outputs({"inbound_urls": self.inbound_urls})

    def _host_and_grant(self, graph: Graph) -> dict[str, pulumi.CustomResource]:
        """Each grant follows its member and its resource, so that a hosted agent can wait for its own."""
        wiring, hosted = graph.wiring, dict[str, pulumi.CustomResource]()
        # New grants go first: Google's provider sleeps after each, and the rest is registered meanwhile.
        waiting = sorted((g for g in wiring.grants if not g.manual), key=lambda g: not graph.makes(g))
        last_new = next(filter(graph.makes, reversed(waiting)), None)
        to_come = {each.resource for each in wiring.hosted}
        for agent in (*wiring.hosted, None):
            blocked = []
            for grant in waiting:
                if grant.resource in to_come or (
                    agent and not graph.generated.keys() >= {*references(grant.member)}
                ):
                    blocked.append(grant)
                else:
                    self.grants[grant.key] = make_grant(graph, grant)
                    if grant is last_new and not pulumi.runtime.is_dry_run():
                        send_registered(*graph.providing(LEDGER, grant.member))
            waiting = blocked
            if agent:
                graph.provide(agent.resource, made := self._host(graph, agent))
                to_come.discard(agent.resource)
                hosted.setdefault(agent.remote, made)
        return hosted

    def _host(self, graph: Graph, agent: Hosted) -> pulumi.CustomResource:
        api = Api(agent.project, agent.api)
        members: list[Hashable] = [member for member, its in graph.wiring.google_agents.items() if its == api]
        members += [agent.account.member] if agent.account else []
        grants = [grant for grant in graph.wiring.grants if grant.member in members]
        opts = graph.settled(graph.options(agent, api, *members, *(grant.key for grant in grants)), grants)
        if isinstance(agent, Engine):
            return host_on_agent_engine(graph, agent, opts)
        assert isinstance(agent, RunService)
        return host_on_cloud_run(graph, agent, opts)

    def _tell_the_user(self, course: Course) -> None:
        for warning in (*self.wiring.warnings, *course.warnings):
            pulumi.log.warn(printable(warning), self)
        for grant in (grant for grant in self.wiring.grants if grant.manual):
            reasons = ", ".join(grant.because)
            pulumi.log.info(f"For {reasons}, the owner of the target must run: {gcloud_command(grant)}", self)
        if course.failure:
            text = (
                "What the apps still use could not be read, so nothing of that is withdrawn. "
                f"{course.failure}"
            )
            pulumi.log.warn(printable(text), self)


def _write_cards(graph: Graph, folder: Path) -> None:
    def write(values: list[str]) -> None:
        write_folder(
            folder, card_files(graph.wiring.knowing(dict(zip(graph.generated, values, strict=True))))
        )

    pulumi.Output.all(*graph.generated.values()).apply(write)
