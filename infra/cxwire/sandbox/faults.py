"""Failures that the emulator can inject, such as 429s and lost replies. A seed chooses among them."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from typing import ClassVar

from cxwire.sandbox.emulator import policies
from cxwire.sandbox.emulator.api import GoogleApi
from cxwire.sandbox.emulator.cloud import Cloud, Grant, relative
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import HttpReply, Request
from cxwire.sandbox.services import SERVICES

Proceed = Callable[[], HttpReply]

_MOST_IN_A_ROW = 2  # the provider doubles its wait each time, so more would only make a run slow
_HANG_UPS = 0.15  # the provider stops at one, which spares the rest of the run


class Fault:
    """One kind of failure, which intercepts requests. `struck` counts those that it has disturbed."""

    name: ClassVar[str]

    def __init__(self, seed: int, rate: float = 1.0) -> None:
        self.struck = 0
        self._seed, self._rate = f"{seed} {self.name}", rate
        self._tries: Counter[str] = Counter()
        self._in_a_row: Counter[str] = Counter()
        self._lock = threading.Lock()

    def __call__(self, request: Request, proceed: Proceed) -> HttpReply:
        return self._meet(request, proceed) if request.host.endswith(".googleapis.com") else proceed()

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        raise NotImplementedError

    def _strikes(self, request: Request) -> bool:
        """Drawn for each try of each URL, so the order in which parallel requests arrive does not matter."""
        call = f"{request.method} {request.host}/{request.path}"
        with self._lock:
            self._tries[call] += 1
            drawn = random.Random(f"{self._seed} {call} {self._tries[call]}").random()
            strikes = drawn < self._rate and self._in_a_row[call] < _MOST_IN_A_ROW
            self._in_a_row[call] = self._in_a_row[call] + 1 if strikes else 0
            self.struck += strikes
            return strikes

    def _refuse(self, refusal: Rejection) -> Rejection:
        with self._lock:
            self.struck += 1
        return refusal


class Throttling(Fault):
    name = "429"

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        if self._strikes(request):
            raise Rejection("RESOURCE_EXHAUSTED", "Quota exceeded for requests per minute.")
        return proceed()


class Outage(Fault):
    name = "503"

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        if self._strikes(request):
            raise Rejection("UNAVAILABLE", "The service is currently unavailable.")
        return proceed()


class LostReply(Fault):
    """The write is done, and then a gateway answers 503 or, more rarely, the connection is closed."""

    name = "lost reply"

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        reply = proceed()
        if is_write(request) and self._strikes(request):
            if random.Random(f"{self._seed} {request.path}").random() < _HANG_UPS:
                raise ConnectionError
            raise Rejection("UNAVAILABLE", "The backend did not answer in time.")
        return reply


class Rival(Fault):
    """Writes between a client's read and its write. `grants` and `tools` (agent, tool) are what it added."""

    name = "rival"

    def __init__(self, seed: int, rate: float = 1.0) -> None:
        super().__init__(seed, rate)
        self.grants: set[Grant] = set()
        self.tools: set[tuple[str, str]] = set()

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        on_agent = request.method == "PATCH" and request.path.split("/")[-2:-1] == ["agents"]
        if on_agent or request.path.endswith(":setIamPolicy"):
            with request.cloud.lock:
                resource = _resource(request)
                if resource in request.cloud.resources and self._strikes(request):
                    (self._add_tool if on_agent else self._add_member)(request.cloud, resource)
        return proceed()

    def _add_member(self, cloud: Cloud, resource: str) -> None:
        held = [
            each for each in cloud.policies.get(resource, {}).get("bindings", ()) if "condition" not in each
        ]
        role, member = held[0]["role"] if held else "roles/viewer", f"user:rival-{cloud.serial()}@example.com"
        policies.grant(cloud, resource, role, member)
        self.grants.add((resource, role, member, None))

    def _add_tool(self, cloud: Cloud, agent: str) -> None:
        name = f"rival_{cloud.serial()}"
        tool = f"{agent.rpartition('/agents/')[0]}/tools/{name}"
        cloud.add(tool, {"displayName": name, "clientFunction": {"name": name}, "etag": cloud.etag()})
        cloud.get(agent).update(tools=[*cloud.get(agent).get("tools", ()), relative(tool)], etag=cloud.etag())
        self.tools.add((agent, tool))


class SlowPrincipals(Fault):
    """A new service account or service agent cannot be read or named for `seconds`."""

    name = "invisible principal"

    def __init__(self, seed: int, seconds: float) -> None:
        super().__init__(seed)
        self._seconds = seconds
        self._visible_from: dict[str, float] | None = None

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        for email in self._invisible(request.cloud):
            if email in request.path:
                raise self._refuse(Rejection("NOT_FOUND", f"Service account {email} does not exist."))
            if email.encode() in request.data:
                raise self._refuse(invalid(f"Service account {email} does not exist."))
        reply = proceed()
        self._invisible(request.cloud)  # starts the clock of one that this request made
        return reply

    def _invisible(self, cloud: Cloud) -> list[str]:
        with cloud.lock:
            now = time.monotonic()
            emails = [key.removeprefix("account ") for key in cloud.hidden if key.startswith("account ")]
            if self._visible_from is None:
                self._visible_from = dict.fromkeys(emails, now)
            return [each for each in emails if self._visible_from.setdefault(each, now + self._seconds) > now]


class OrganizationPolicy(Fault):
    """Refuses a policy that adds a member whose name holds `outsider`."""

    name = "organization policy"

    def __init__(self, seed: int, outsider: str) -> None:
        super().__init__(seed)
        self._outsider = outsider

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        if request.path.endswith(":setIamPolicy"):
            with request.cloud.lock:
                held = str(request.cloud.policies.get(_resource(request)))
            if request.data.count(self._outsider.encode()) > held.count(self._outsider):
                message = (
                    "One or more users named in the policy do not belong to a permitted customer, "
                    "perhaps due to an organization policy."
                )
                raise self._refuse(Rejection("FAILED_PRECONDITION", message))
        return proceed()


class ExpiredToken(Fault):
    """The token stops working after so many `writes`."""

    name = "expired token"

    def __init__(self, seed: int, writes: int) -> None:
        super().__init__(seed)
        self._writes_left = writes

    def _meet(self, request: Request, proceed: Proceed) -> HttpReply:
        with self._lock:
            expired = self._writes_left <= 0
            self._writes_left -= is_write(request)
        if expired:
            message = "Request had invalid authentication credentials. The access token has expired."
            raise self._refuse(Rejection("UNAUTHENTICATED", message, "ACCESS_TOKEN_EXPIRED"))
        return proceed()


def bad_day(seed: int) -> list[Fault]:
    """The faults of a seed, at least one. Those that stop a deployment are rarer, so more runs finish."""
    dice = random.Random(seed)
    chances: list[tuple[float, Fault]] = [
        (0.25, ExpiredToken(seed, writes=dice.randint(1, 30))),
        (0.5, Throttling(seed, dice.uniform(0.05, 0.2))),
        (0.5, Outage(seed, dice.uniform(0.05, 0.2))),
        (0.3, SlowPrincipals(seed, seconds=dice.uniform(2, 20))),
        (0.2, OrganizationPolicy(seed, dice.choice(["group:", "@gcp-sa-ces.", "serviceAccount:"]))),
        (0.5, Rival(seed, dice.uniform(0.3, 0.7))),
        (0.6, LostReply(seed, dice.uniform(0.1, 0.5))),
    ]
    return [fault for chance, fault in chances if dice.random() < chance] or [dice.choice(chances)[1]]


def is_write(request: Request) -> bool:
    return request.method != "GET" and not request.path.endswith((":getIamPolicy", ":testIamPermissions"))


def _resource(request: Request) -> str:
    for api in SERVICES:
        if isinstance(api, GoogleApi) and api.serves(request):
            return f"//{api.service}/{api.canonical(request.cloud, api.route(request)[1])}"
    return ""
