"""Importing a bundle, as far as the trials need it: a new app, with the tools of its JSON files."""

import base64
import io
import json
import re
import zipfile
from dataclasses import replace

from cxwire.sandbox.emulator.cloud import Json
from cxwire.sandbox.emulator.errors import Rejection, invalid
from cxwire.sandbox.emulator.messages import Call
from cxwire.sandbox.services import ces

_KNOWN = re.compile(r"[^/]+/(app|tools/([^/]+)/\2)\.json")


@ces.api.method(f"{ces.APPS}.importApp", "ces.apps.import")
def _import(call: Call) -> Json:
    if call.body.keys() != {"appContent", "appId"}:
        raise Rejection("UNIMPLEMENTED", "The sandbox imports only appContent, as a new app with an appId.")
    files = _files(call.body["appContent"])
    if "app" not in files:
        raise invalid("The bundle has no app.json.")
    app, warnings = f"{call.resource}/apps/{call.body['appId']}", []
    ces.apps.create(replace(call, body=files.pop("app"), query={"appId": call.body["appId"]}))
    for path, tool in files.items():
        if "remoteAgentTool" in tool and tool.get("executionType") == "ASYNCHRONOUS":
            continue  # CES is reported to drop it without a warning
        try:
            ces.tools.create(replace(call, resource=app, body=tool, query={}))
        except Rejection as refusal:
            warnings.append(f"{path}: {refusal}")
    response = {"name": call.cloud.get(app)["name"]} | ({"warnings": warnings} if warnings else {})
    return ces.operation(call, f"cloud.ces.{call.version}.ImportAppResponse", response)


def _files(content: str) -> dict[str, Json]:
    """By path below the top folder, without the ending."""
    files = {}
    try:
        with zipfile.ZipFile(io.BytesIO(base64.urlsafe_b64decode(content))) as bundle:
            for name in (each for each in bundle.namelist() if not each.endswith("/")):
                if not (known := _KNOWN.fullmatch(name)):
                    raise Rejection("UNIMPLEMENTED", f"The sandbox imports an app and tools, not {name}.")
                files[known[1]] = dict(json.loads(bundle.read(name)))
    except (zipfile.BadZipFile, ValueError, TypeError):
        raise invalid("appContent is not a zip file of JSON objects.") from None
    return files
