"""A small stand-in for Pulumi's engine, quick enough for hundreds of runs.

The real program registers the resources, and cxwire's real providers act. Only Google's provider is
imitated. tests/lifecycle/test_no_dropped_call.py holds the same behaviour against the real engine.
"""

import asyncio
import contextlib
import copy
import graphlib
import sys
from unittest import mock

import pulumi
from google.protobuf.json_format import MessageToDict
from pulumi.runtime.stack import wait_for_rpcs

from cxwire.deploy import Connections, connections, providers, state_providers
from cxwire.policy.monitor import Monitor
from cxwire.policy.registered import from_wire
from cxwire.sandbox.emulator.access import add_service_agent

_LOOP = asyncio.new_event_loop()  # Pulumi's SDK keeps futures from one program to the next
_POLICIES = {
    "gcp:projects/iAMMember:IAMMember": "//cloudresourcemanager.googleapis.com/projects/{project}",
    "gcp:cloudrunv2/serviceIamMember:ServiceIamMember": (
        "//run.googleapis.com/projects/{project}/locations/{location}/services/{name}"
    ),
    "gcp:secretmanager/secretIamMember:SecretIamMember": (
        "//secretmanager.googleapis.com/projects/{project}/secrets/{id}"
    ),
}


class Killed(Exception):
    pass


class _Registrations(Monitor):
    def RegisterResource(self, request):
        reply = super().RegisterResource(request)
        if request.custom:
            self.requests[reply.urn] = request
        return reply


class Engine:
    """One Pulumi stack. `said` has the last run's warnings and errors."""

    def __init__(self, google, project, dice=None):
        self.google, self.project, self.dice, self.state, self.said = google, project, dice, {}, ""
        self._left = None

    def up(self, wiring, *, killed_after=None):
        """`killed_after` counts moments: one before each change, and one before that is recorded."""
        self._left = killed_after
        requests = _LOOP.run_until_complete(asyncio.wait_for(self._register(wiring), 30))
        with contextlib.suppress(Killed), mock.patch.object(sys, "tracebacklimit", 1000, create=True):
            for urn in self._ordered({urn: each.dependencies for urn, each in requests.items()}):
                self._put(urn, requests[urn])
            self._delete(self.state.keys() - requests.keys())

    def destroy(self):
        self._left = None
        with (
            mock.patch.object(sys, "tracebacklimit", 1000, create=True),
            mock.patch.multiple(state_providers, _finished=set(), _updating=[]),
        ):
            self._delete(set(self.state))

    async def _register(self, wiring):
        monitor, said = _Registrations(None, {}), []
        monitor.requests, monitor._source = {}, lambda request: None
        pulumi.runtime.settings.set_root_resource(None)
        pulumi.runtime.set_mocks(monitor.mocks, self.project, wiring.stack, preview=False, monitor=monitor)
        with (
            mock.patch.multiple(
                connections,
                is_offline=lambda: False,
                as_one_identity=lambda opts: opts,
                recorded_state=lambda: copy.deepcopy(self.state),
            ),
            mock.patch.multiple(
                pulumi.log, warn=(note := lambda text, *_: said.append(text)), error=note, info=note
            ),
            mock.patch.dict("os.environ", CXWIRE_GRANT_SECONDS="0"),
        ):
            Connections("cxwire", wiring)
            await wait_for_rpcs()
        self.said = "\n".join(said)
        return monitor.requests

    def _ordered(self, needs):
        """Any order that the dependencies allow."""
        sorter = graphlib.TopologicalSorter({urn: set(needs[urn]) & needs.keys() for urn in needs})
        sorter.prepare()
        ready = []
        while ready := sorted([*ready, *sorter.get_ready()]):
            yield (urn := ready.pop(self.dice.randrange(len(ready)) if self.dice else 0))
            sorter.done(urn)

    def _moment(self):
        if self._left is not None and (left := self._left - 1) < 0:
            raise Killed
        self._left = None if self._left is None else left

    def _put(self, urn, request):
        old, inputs = self.state.get(urn), from_wire(MessageToDict(request.object))[0]
        if old:
            inputs |= {key: old["inputs"][key] for key in request.ignoreChanges if key in old["inputs"]}
        outputs, provider = old["outputs"] if old else inputs, _provider(request.type)
        if not old or (provider.diff("id", outputs, inputs).changes if provider else inputs != old["inputs"]):
            self._moment()
            if provider:
                outputs = (provider.update("id", outputs, inputs) if old else provider.create(inputs)).outs
            else:
                self._at_google(request.type, outputs := inputs, self.google.grant)
            self._moment()
        kept = {"retained": request.retainOnDelete, "needs": list(request.dependencies)}
        self.state[urn] = {"type": request.type, "inputs": inputs, "outputs": outputs, **kept}

    def _delete(self, urns):
        for urn in reversed([*self._ordered({urn: self.state[urn]["needs"] for urn in urns})]):
            old = self.state[urn]
            if not old["retained"]:
                self._moment()
                if provider := _provider(old["type"]):
                    provider.delete("id", old["outputs"])
                elif old["type"] in _POLICIES:
                    self._at_google(old["type"], old["outputs"], self.google.revoke)
                self._moment()
            del self.state[urn]

    def _at_google(self, token, inputs, change):
        cloud = self.google.cloud
        if token in _POLICIES:
            resource = _POLICIES[token].format(id=inputs.get("secretId", "").rpartition("/")[2], **inputs)
            change(resource, inputs["role"], inputs["member"])
        elif token == "gcp:projects/service:Service":
            cloud.enable(inputs["project"], inputs["service"])
        else:
            assert token == "gcp:projects/serviceIdentity:ServiceIdentity", token
            add_service_agent(
                cloud, f"service-{cloud.project_number(inputs['project'])}@gcp-sa-ces.iam.gserviceaccount.com"
            )


def _provider(token):
    return (
        getattr(providers, f"{token.rpartition(':')[2]}Provider")()
        if token.startswith("pulumi-python:")
        else None
    )
