"""Running `cxwire verify`, and changing the emulated cloud behind its back."""

import json
import re

from tests.wired import CES, cxwire

HOME, AGENTS = "acme-support-dev", "acme-agents-dev"
AGENT = "serviceAccount:service-481516234200@gcp-sa-ces.iam.gserviceaccount.com"
READER = "principal://example.com/ci"
APP = f"projects/{HOME}/locations/us/apps/support"
SERVICES = f"//run.googleapis.com/projects/{AGENTS}/locations/us-central1/services"
SECRETS = f"//secretmanager.googleapis.com/projects/{HOME}/secrets"


def project(project_id):
    return f"//cloudresourcemanager.googleapis.com/projects/{project_id}"


def verify(*flags, expect=0, **options):
    return json.loads(
        cxwire("verify", "-s", "dev", "--format", "json", *flags, expect=expect, **options).stdout
    )


def named(report):
    return [(finding["status"], finding["link"]) for finding in report["findings"]]


def command_in(finding):
    return re.search(r"[Rr]un `(.+?)`", finding["fix"])[1]


def api_call(google, method, resource, body=None, **params):
    host, name = resource.removeprefix("//").split("/", 1)
    return google.call(method, f"{host}/{'v2' if host.startswith('run.') else 'v1'}/{name}", body, **params)


def give_role(google, project_id, permissions):
    """`READER` holds these permissions, and no others, in the project."""
    role = f"projects/{project_id}/roles/reader"
    google.cloud.resources[f"//iam.googleapis.com/{role}"] = {"includedPermissions": list(permissions)}
    google.grant(project(project_id), role, READER)


def edit(google, name, **fields):
    """As in CX Agent Studio's console."""
    return google.call("PATCH", f"{CES}/{name}", fields, updateMask=",".join(fields))


def detach(google, tool, app=APP):
    tools = google.call("GET", f"{CES}/{app}/agents/root-agent")["tools"]
    edit(google, f"{app}/agents/root-agent", tools=[each for each in tools if not each.endswith(f"/{tool}")])


def drop_tool(google, tool, app=APP):
    google.call("DELETE", f"{CES}/{app}/tools/{tool}", force="true")


def allow_origins(google, scope, *origins):
    policy = {"endpointControlPolicy": {"enforcementScope": scope, "allowedOrigins": origins}}
    google.call("PATCH", f"{CES}beta/projects/{HOME}/locations/us/securitySettings", policy)


def pin(google, deployment):
    """Has `deployment` serve the app as it is now."""
    version = google.call("POST", f"{CES}/{APP}/versions", {})["name"]
    google.send("DELETE", f"{CES}/{APP}/deployments/{deployment}")
    body = {"displayName": deployment, "channelProfile": {"channelType": "API"}, "appVersion": version}
    google.call("POST", f"{CES}/{APP}/deployments", body, deploymentId=deployment)


def rewrite(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), encoding="utf-8")
