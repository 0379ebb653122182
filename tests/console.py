"""Projects and an app as people build them by hand: through Google's APIs alone, with generated ids."""

import base64
import json
import uuid

from cxwire.sandbox.services.seeds import add_default_accounts
from tests.harness import CES

HOME, AGENTS = "acme-support-dev", "acme-agents-dev"
HOME_NUMBER, AGENTS_NUMBER = "481516234200", "271828182845"
AGENT = f"serviceAccount:service-{HOME_NUMBER}@gcp-sa-ces.iam.gserviceaccount.com"
APP = f"projects/{HOME}/locations/us/apps/0f6c1f0e-5a51-4f0b-9d57-3e1c2b7a9d10"
ROOT = f"{APP}/agents/7be0a1c4-2d3f-4e5a-8b6c-9d0e1f2a3b4c"
ID_TOKEN = {"serviceAgentIdTokenAuthConfig": {}}
ORDERS = """\
openapi: 3.0.3
info: {title: Bestellungen, version: "1.10"}
servers: [{url: "URL"}]
paths:
  /orders/{id}:
    parameters: [{name: id, in: path, required: true, schema: {type: string}}]
    get: {operationId: get_order, responses: {"200": {description: OK}}}
    delete: {operationId: cancel_order, responses: {"200": {description: OK}}}
"""


def project_of(project_id):
    return f"//cloudresourcemanager.googleapis.com/projects/{project_id}"


def a2a(name, url, auth=None, *, binding="HTTP+JSON", version="1.0", **fields):
    skill = {"id": "hilfe", "name": "Hilfe", "description": "Beantwortet Fragen.", "tags": ["hilfe"]}
    card = {
        "name": f"Agent {name}"[:60],
        "description": "お問い合わせに答えます。",
        "version": "1.10",
        "supportedInterfaces": [{"url": url, "protocolBinding": binding, "protocolVersion": version}],
        "skills": [skill],
    }
    tool = {"name": name, "description": "Nur nach der Anmeldung: «ja».", "agentCard": card} | fields
    return {"remoteAgentTool": tool | ({"apiAuthentication": auth} if auth else {})}


def openapi(name, url, auth):
    return {
        "displayName": name,
        "openApiToolset": {"openApiSchema": ORDERS.replace("URL", url), "apiAuthentication": auth},
    }


def mcp(name, url, auth, **fields):
    return {"displayName": name, "mcpToolset": {"serverAddress": url, "apiAuthentication": auth, **fields}}


def api_key(version, name="x-api-key", place="HEADER"):
    return {"apiKeyConfig": {"keyName": name, "apiKeySecretVersion": version, "requestLocation": place}}


def revoke_default_editor(google):
    """As Google advises. Until then `audit` rightly reports the default compute account."""
    for on, role, member, _ in google.cloud.grants():
        if role == "roles/editor" and member.endswith("-compute@developer.gserviceaccount.com"):
            google.revoke(on, role, member)


class Console:
    """It starts with two projects and an app that has one agent."""

    def __init__(self, google):
        self.google, self._ids = (
            google,
            (str(uuid.UUID(int=number * 7919 << 96)) for number in range(1, 10_000)),
        )
        for project, number in ((HOME, HOME_NUMBER), (AGENTS, AGENTS_NUMBER)):
            google.cloud.add_project(project, number)
            apis = ("ces", "run", "aiplatform", "secretmanager", "iam", "iamcredentials")
            services = f"serviceusage.googleapis.com/v1/projects/{project}/services"
            google.call(
                "POST", f"{services}:batchEnable", {"serviceIds": [f"{api}.googleapis.com" for api in apis]}
            )
        add_default_accounts(google.cloud)
        google.call(
            "POST",
            f"serviceusage.googleapis.com/v1beta1/projects/{HOME}/services/ces.googleapis.com:generateServiceIdentity",
        )
        google.grant(project_of(HOME), "roles/ces.serviceAgent", AGENT)
        self.app(APP, "Kundendienst Süd", ROOT)

    def app(self, name, display_name, root=None):
        parent, _, app_id = name.rpartition("/")
        root = root or f"{name}/agents/front-desk"
        variables = [
            {"name": each, "description": each, "schema": {"type": "STRING"}}
            for each in ("city", "token", "user_id")
        ]
        self.google.call(
            "POST",
            f"{CES}/{parent}",
            {"displayName": display_name, "variableDeclarations": variables},
            appId=app_id,
        )
        self.google.call(
            "POST",
            f"{CES}/{name}/agents",
            {"displayName": "Empfang", "instruction": "Hilf."},
            agentId=root.rpartition("/")[2],
        )
        self.google.call("PATCH", f"{CES}/{name}", {"rootAgent": root}, updateMask="rootAgent")

    def service(self, name, project=AGENTS, *, granted=True, **fields):
        """Its full name, and its addresses."""
        parent = f"projects/{project}/locations/us-central1/services"
        body = {
            "template": {"containers": [{"image": "example.com/a:1"}]},
            "ingress": "INGRESS_TRAFFIC_ALL",
        } | fields
        self.google.call("POST", f"run.googleapis.com/v2/{parent}", body, serviceId=name)
        full = f"//run.googleapis.com/{parent}/{name}"
        if granted:
            self.google.grant(full, "roles/run.invoker", AGENT)
        urls = self.google.call("GET", f"run.googleapis.com/v2/{parent}/{name}")["urls"]
        return full, sorted(urls, key=lambda url: url.endswith(".a.run.app"))

    def engine(self, name):
        """Its address, with the project's number as the console shows it."""
        host, parent = "us-central1-aiplatform.googleapis.com", f"projects/{AGENTS}/locations/us-central1"
        engines = f"{host}/v1/{parent}/reasoningEngines"
        self.google.call("POST", engines, {"displayName": name})
        engine = self.google.call("GET", engines)["reasoningEngines"][-1]["name"].rpartition("/")[2]
        return f"https://{host}/v1beta1/projects/{AGENTS_NUMBER}/locations/us-central1/reasoningEngines/{engine}/a2a"

    def secret(self, name, value="s3cret-Zq81", *, versions=1):
        """The name of its last version."""
        secrets = f"secretmanager.googleapis.com/v1/projects/{HOME}/secrets"
        self.google.call("POST", secrets, {"replication": {"automatic": {}}}, secretId=name)
        for _ in range(versions):
            self.google.call(
                "POST",
                f"{secrets}/{name}:addVersion",
                {"payload": {"data": base64.b64encode(value.encode()).decode()}},
            )
        self.google.grant(
            f"//secretmanager.googleapis.com/projects/{HOME}/secrets/{name}",
            "roles/secretmanager.secretAccessor",
            AGENT,
        )
        return f"projects/{HOME_NUMBER}/secrets/{name}/versions/{versions}"

    def account(self, name, project=HOME):
        """Its address, and its full name."""
        made = self.google.call(
            "POST", f"iam.googleapis.com/v1/projects/{project}/serviceAccounts", {"accountId": name}
        )
        return made["email"], f"//iam.googleapis.com/projects/{project}/serviceAccounts/{made['email']}"

    def tool(self, body, *, agent=ROOT, attached=True, only=()):
        """Its resource name."""
        app, is_set = agent.partition("/agents/")[0], any(key.endswith("Toolset") for key in body)
        part, tool_id = "toolsets" if is_set else "tools", next(self._ids)
        self.google.call("POST", f"{CES}/{app}/{part}", body, **{f"{part[:-1]}Id": tool_id})
        name = f"{app}/{part}/{tool_id}"
        if attached:
            listed = self.google.call("GET", f"{CES}/{agent}").get(part, [])
            listed.append({"toolset": name, "toolIds": list(only)} if is_set else name)
            self.google.call("PATCH", f"{CES}/{agent}", {part: listed}, updateMask=part)
        return name

    def with_every_kind(self):
        google, account = self.google, self.account("support-to-billing")
        partner = self.account("partner-calls")
        for _, full in (account, partner):
            google.grant(full, "roles/iam.serviceAccountTokenCreator", AGENT)
        google.grant(project_of(AGENTS), "roles/aiplatform.user", AGENT)
        google.grant(project_of(AGENTS), "roles/ces.client", f"serviceAccount:{account[0]}")
        self.app(billing := f"projects/{AGENTS}/locations/eu/apps/billing", "Billing")
        google.pin(billing, "serving")
        key, client = self.secret("tickets-key", versions=3), self.secret("crmClientSecret")
        oauth = {"oauthGrantType": "CLIENT_CREDENTIAL", "clientId": "acme", "clientSecretVersion": client}
        oauth |= {"tokenEndpoint": "https://login.example.com/token", "scopes": ["read"]}
        mapped = {
            "inputVariableMapping": {"Stadt": "city"},
            "outputVariableMapping": {"id": "user_id"},
            "statefulAgent": True,
        }
        for body in (
            a2a("Wetter", self.service("weather")[1][0] + "/a2a/", ID_TOKEN, **mapped) | {"timeout": "45s"},
            a2a("older", self.service("older")[1][1], ID_TOKEN) | {"executionType": "ASYNCHRONOUS"},
            a2a("neighbour", self.service("neighbour", HOME, granted=False)[1][0], ID_TOKEN),
            a2a("research", self.engine("research")),
            a2a(
                "billing",
                f"{CES}beta/{billing}/deployments/serving",
                {"serviceAccountAuthConfig": {"serviceAccount": account[0]}},
            ),
            a2a("tickets", "https://tickets.example.com/a2a", api_key(key)),
            a2a("顧客", "https://crm.example.com", {"oauthConfig": oauth}),
            a2a(
                "personal",
                "https://me.example.com",
                {"bearerTokenConfig": {"token": "$context.variables.token"}},
            ),
            a2a(
                "partner",
                "https://partner.googleapis.com/a2a",
                {"serviceAccountAuthConfig": {"serviceAccount": partner[0]}},
            ),
            a2a("signed", "https://signed.example.com", ID_TOKEN),
        ):
            self.tool(body)
        self.tool(openapi("orders", self.service("orders")[1][0], ID_TOKEN), only=["get_order"])
        headers = {"customHeaders": {"X-User": "$context.variables.user_id"}}
        self.tool(mcp("manuals", "https://docs.example.com/mcp/", api_key(key), **headers), only=["search"])
        self.tool({"pythonFunction": {"name": "greet", "pythonCode": "def greet() -> dict:\n    return {}"}})
        google.grant(project_of(HOME), "roles/ces.client", "group:qa@example.com")
        google.pin(APP, "phone-line")
        return self

    def everything(self):
        """What must not change: all in CES, and every grant."""
        kept = {name: body for name, body in self.google.cloud.resources.items() if name.startswith("//ces.")}
        return json.loads(json.dumps(kept)), self.google.grants()
