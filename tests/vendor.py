"""A third party with a fixed set of keys, whatever Secret Manager holds, and a stack that calls it."""

import base64
from urllib.parse import parse_qsl

from cxwire.sandbox.emulator.errors import Rejection
from cxwire.sandbox.emulator.messages import HttpReply
from tests.stacks import stack_text

SECRETS = "https://secretmanager.googleapis.com/v1/projects/acme-support-dev/secrets"
NEW, TYPO = "new-Zq81", "typo-Zq81"
API_KEY = "{kind: api_key, header: X-Key, secret: key}"
OAUTH = "{kind: oauth, client_id: acme, secret: key, token_url: 'https://login.example.com/token'}"
ANSWER = {"message": {"messageId": "1", "role": "ROLE_AGENT", "parts": [{"text": "[Stand-in for a vendor]"}]}}


def stack(url="https://old.example.com", auth=API_KEY, via="direct", speaks="card: CARD", key="manual"):
    """A stack whose app calls one third party. `key` is the secret's `source`, and any more of its fields."""
    route = "" if speaks.startswith("openapi") else f"via: {via}, "
    return stack_text(f"""
        apps: {{support: {{location: us, calls: {{tickets: {{agents: root-agent}}}}}}}}
        remotes:
          tickets: {{kind: external, url: "{url}", auth: {auth}, {route}{speaks}}}
        secrets: {{key: {{source: {key}}}}}
    """)


class Vendor:
    """An interceptor for one host. `received` has every key that it was sent.

    It is an A2A agent that takes its key in the header X-Key, and issues OAuth tokens at /token. Its
    refusals repeat the key, as careless servers do.
    """

    def __init__(self, google, host, *keys):
        self.host, self.keys, self.received = host, set(keys), []
        google.interceptors.append(self)

    def __call__(self, request, proceed):
        if request.host != self.host:
            return proceed()
        if request.token == "vendors-token":
            return HttpReply.of(ANSWER)
        form = dict(parse_qsl(request.data.decode())) if request.path == "token" else {}
        key = form.get("client_secret") or request.headers.get("x-key")
        self.received.append(key)
        if key not in self.keys:
            return HttpReply.of({"error": {"message": f"We do not know {key}."}}, 401)
        if form:
            return HttpReply.of({"access_token": "vendors-token", "expires_in": 3600})
        return HttpReply.of(ANSWER)


def refuse(google, wanted):
    """Google answers 403 to each request whose path `wanted` picks."""

    def intercept(request, proceed):
        if wanted(request.path):
            raise Rejection("PERMISSION_DENIED", "No.")
        return proceed()

    google.interceptors.append(intercept)


def store(google, value, secret="key"):
    """Adds a version as the console would, with no check."""
    data = base64.b64encode(value if isinstance(value, bytes) else value.encode()).decode()
    google.call("POST", f"{SECRETS}/{secret}:addVersion", {"payload": {"data": data}})


def stored(google, secret="key", version="latest"):
    """The number and the bytes of a version."""
    answer = google.call("GET", f"{SECRETS}/{secret}/versions/{version}:access")
    return int(answer["name"].rpartition("/")[2]), base64.b64decode(answer["payload"]["data"])
