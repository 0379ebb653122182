"""The rules that VPC Service Controls need for a stack's calls. cxwire never applies them."""

from collections import defaultdict

from cxwire.wiring.model import Wiring
from cxwire.wiring.names import CES_API
from cxwire.wiring.targets import Json
from cxwire.wiring.unknowns import ProjectNumber
from cxwire.wiring.values import Member

ADVICE = """\
# For the owner of the perimeter around each project below; not confirmed on the live service.
# Add these rules to those that it has: gcloud's --set-ingress-policies and --set-egress-policies replace all.
# The origins go into CES's security settings, for which `cxwire verify` prints the command.
# Secrets and buckets that an app uses must be inside its perimeter.
"""


def perimeter_rules(wiring: Wiring) -> Json:
    """By project: its allowed origins, and rules in the form that gcloud reads."""
    numbers = {each.id: each.number or ProjectNumber(each.id) for each in wiring.projects}
    homes = {member: project for project, member in wiring.service_agents.items()}
    homes |= {account.member: account.project for account in wiring.accounts}
    crossings: dict[tuple[str | None, str, str], set[str]] = defaultdict(set)
    for connection in wiring.connections:
        target, hop = connection.target, connection.first_hop
        last = connection.bridge.service.account.member if connection.bridge else connection.member
        for account in connection.made_as.acts_as if connection.made_as else ():
            last = Member.of_account(account.id)
        for called, member in {hop.url: (hop, connection.member), target.url: (target, last)}.values():
            service = called.resource.type.host if called.resource else next(iter(called.apis[-1:]), CES_API)
            # One app's call to another is reported to leave the perimeter, even within a project.
            if called.project and (
                called.project != homes.get(member) or (called.is_ces_app and connection.from_app)
            ):
                crossings[homes.get(member), called.project, service].add(member)

    rules: Json = defaultdict(lambda: defaultdict(list))
    for (project, _), origins in wiring.origins.items():
        rules[project]["allowedOrigins"] = sorted({*rules[project]["allowedOrigins"], *map(str, origins)})
    for (source, project, service), members in sorted(crossings.items(), key=str):
        there = "*" if service == CES_API else f"projects/{numbers.get(project, project)}"
        ingress = {
            "ingressFrom": {"identities": sorted(map(str, members)), "sources": [{"accessLevel": "*"}]},
            "ingressTo": {
                "operations": _operations(service),
                "resources": [f"projects/{numbers.get(project, project)}"],
            },
        }
        rules[project]["ingress"].append(ingress)
        if source:
            egress = {"operations": _operations(service), "resources": [there]}
            rules[source]["egress"].append(
                {"egressFrom": {"identities": sorted(map(str, members))}, "egressTo": egress}
            )
    return {project: dict(rules[project]) for project in sorted(rules)}


def _operations(service: str) -> list[Json]:
    return [{"serviceName": service, "methodSelectors": [{"method": "*"}]}]
