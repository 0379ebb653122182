"""The lines that say who can call or read each target, and what is made of each."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from cxwire.commands.audit.gates import Gate, gates
from cxwire.commands.audit.lines import Inbound, Verdict
from cxwire.commands.audit.reach import Reach, Way
from cxwire.commands.verify.inspection import Inspection
from cxwire.estate import UnreadableError, ask
from cxwire.estate.needs import names_of
from cxwire.estate.policies import key_of
from cxwire.wiring import Grant, Resource, gcloud
from cxwire.wiring.iam import GrantKey
from cxwire.wiring.values import Member

_GOOGLES_OWN = re.compile(
    r"serviceAccount:service-(?:org-|folder-)?(?P<number>\d+)@(gcp-sa-[a-z\d-]+|gcp-gae-service"
    r"|serverless-robot-prod|gcf-admin-robot|compute-system|container-engine-robot|containerregistry"
    r"|cloud-ml\.google\.com|cloud-tpu|cloudcomposer-accounts|dataflow-service-producer-prod"
    r"|dataproc-accounts|gae-api-prod\.google\.com|sourcerepo-service-accounts)\.iam\.gserviceaccount\.com"
)
_GROUPS = ("group:", "principalSet://goog/group/")


@dataclass
class Callers:
    """`declared`, `intended` and `held` go by grants' keys. `waived` has a reason for each subject."""

    at: Inspection
    declared: Collection[GrantKey]
    intended: Mapping[GrantKey, Collection[str | Resource]]
    held: Collection[GrantKey]
    waived: Mapping[str, str]
    unknown: set[str]
    _verdicts: dict[int, Verdict] = field(default_factory=dict)

    @cached_property
    def _reach(self) -> Reach:
        return Reach(self.at.estate, self.unknown)

    def lines(self) -> Iterator[Inbound]:
        for gate in gates(self.at.wiring, self.unknown):
            names = names_of(gate.app)
            try:
                yield from self._past_iam(gate, names)
            except UnreadableError as error:
                self._reach.unread(f"the settings of {gate.target}", error)
            yield from (self._line(gate, way) for way in self._reach.ways(gate, names))

    def _line(self, gate: Gate, way: Way) -> Inbound:
        """A declared grant on an account settles nothing while that account's own access is a finding."""
        grant, verdicts = way[0], [*map(self._verdict, way[:-1]), self._at(gate, way[-1])]
        verdict = verdicts[0]
        if verdict.status == "declared":
            verdict = next((each for each in verdicts if each.status == "finding"), verdict)
        through = tuple(each.member.address for each in way[1:])
        condition = grant.condition.expression if grant.condition else ""
        return Inbound(
            gate.target, grant.member, grant.role, grant.resource.full_name, condition, through, verdict
        )

    def _at(self, gate: Gate, grant: Grant) -> Verdict:
        """A grant that is declared for one target is not declared for its neighbours in the project."""
        verdict = self._verdict(grant)
        if verdict.status != "declared" or gate.behind in self.intended.get(key_of(grant), [gate.behind]):
            return verdict
        fix = (
            f"The grant is for another call, and reaches {gate.target} too. Write `access: narrow` on what "
            "that call is to, or declare this call as well."
        )
        return self._settled(f"{grant}, which reaches {gate.target}", fix)

    def _verdict(self, grant: Grant) -> Verdict:
        if id(grant) not in self._verdicts:  # `_reach` keeps each grant alive, and hashing one is slow
            self._verdicts[id(grant)] = self._judged(grant)
        return self._verdicts[id(grant)]

    def _judged(self, grant: Grant) -> Verdict:
        subject, key = str(grant), key_of(grant)
        if grant.member.startswith(_GROUPS):
            self.unknown.add(f"Who is in {grant.member} was not read.")
        if key in self.declared:
            return Verdict(status="declared", subject=subject)
        if self._is_googles_own(grant):
            return Verdict(status="google", subject=subject)
        if key in self.held and subject not in self.waived:
            return Verdict(status="held", subject=subject)
        fix = f"Remove it with `{gcloud.gcloud_command(grant, 'remove')}`."
        if not grant.member.is_public and grant.resource.kind != "account":
            fix += (
                f" If it must call, declare `callers: {{NAME: {{member: {grant.member}, calls: [...]}}}}` "
                "first."
            )
        return self._settled(subject, fix)

    def _settled(self, subject: str, fix: str) -> Verdict:
        if subject in self.waived:
            return Verdict(status="waived", subject=subject, waived=self.waived[subject])
        return Verdict(status="finding", subject=subject, fix=fix)

    def _is_googles_own(self, grant: Grant) -> bool:
        """An agent of another project's works for that project, whatever role it has here."""
        on = grant.resource
        number = self.at.estate.numbers.get(on.project) if on.project else on.id
        an_agents_role = bool(re.fullmatch(r"roles/[\w.]+[sS]erviceAgent", grant.role))
        if grant.member == f"serviceAccount:{number}@cloudservices.gserviceaccount.com":
            return an_agents_role or grant.role == "roles/editor"
        found = _GOOGLES_OWN.fullmatch(grant.member)
        return bool(found and found["number"] == number and an_agents_role)

    def _past_iam(self, gate: Gate, names: list[str]) -> Iterator[Inbound]:
        """Settings that let anyone in. An app's deployments are added to `names`."""

        def anyone(setting: str, on: str, fix: str) -> Inbound:
            verdict = self._settled(f"{setting} on {on.split('/', 3)[3]}", fix)
            return Inbound(gate.target, Member("allUsers"), setting, on, "", (), verdict)

        estate, resource = self.at.estate, gate.resource
        if resource.kind == "run_service" and (estate[ask.service(resource)] or {}).get("invokerIamDisabled"):
            yield anyone(
                "invokerIamDisabled", resource.full_name, f"Run `{gcloud.enable_invoker_check(resource)}`."
            )
        for deployment in estate[ask.deployments(gate.app)] if gate.app else ():
            names.append(name := deployment["name"])
            widget = deployment.get("channelProfile", {}).get("webWidgetConfig", {})
            if widget.get("securitySettings", {}).get("enablePublicAccess"):
                fix = "Turn off public access in the web widget's security settings, in the console."
                yield anyone("enablePublicAccess", f"//ces.googleapis.com/{name}", fix)
