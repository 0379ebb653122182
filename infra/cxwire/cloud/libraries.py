"""Requests through Google's libraries for Resource Manager and Secret Manager.

A library builds the request and reads the answer, and a `Session` carries them. So the identity, endpoint,
limits, retries and errors are those of every other request. The libraries are slow to import, and are
imported by the first request that needs one.
"""

import importlib
import json
import logging
import threading
from functools import partial
from types import SimpleNamespace
from typing import Any

from google.auth.credentials import AnonymousCredentials

from cxwire.cloud.errors import ApiError
from cxwire.cloud.session import Json, Session

_RESOURCE_MANAGER, _SECRET_MANAGER = "google.cloud.resourcemanager_v3", "google.cloud.secretmanager_v1"
_HIERARCHY = {
    "projects": "ProjectsClient",
    "folders": "FoldersClient",
    "organizations": "OrganizationsClient",
}
_importing = threading.Lock()  # threads that import packages with shared parts can see them half loaded


def resource_manager(session: Session, method: str, request: Json) -> Json:
    """Calls a method, such as `get_project`, on the project, folder or organization that `request` names."""
    kind = (request.get("name") or request["resource"]).partition("/")[0]
    return _call(session, _RESOURCE_MANAGER, _HIERARCHY[kind], method, request)


def secret_manager(session: Session, method: str, request: Json) -> Json:
    """Calls a method, such as `get_secret`. The request and the answer are in the API's JSON form."""
    logging.getLogger(_SECRET_MANAGER).setLevel(logging.INFO)  # its debug records hold secret values
    return _call(session, _SECRET_MANAGER, "SecretManagerServiceClient", method, request)


def _call(session: Session, package: str, client: str, method: str, request: Json) -> Json:
    with _importing:
        from google.protobuf import json_format

        library = importlib.import_module(package)
        messages = importlib.import_module("google.iam.v1.iam_policy_pb2") if "_iam_" in method else library
    message = getattr(messages, f"{method.title().replace('_', '')}Request")()
    send = getattr(_transport(session, getattr(library, client)), method)
    try:
        json_format.ParseDict(request, _protobuf(message), ignore_unknown_fields=True)
        answer = send(message)
    except (ValueError, json_format.ParseError):  # their messages quote the request or the answer
        action = f"{method} {request.get('name') or request.get('resource') or request.get('parent', '')}"
        cause = "the request or its answer does not have the form that the API defines"
        raise ApiError(action.strip(), 400, "INVALID_ARGUMENT", cause) from None
    return {} if answer is None else json_format.MessageToDict(_protobuf(answer))


def _transport(session: Session, client: Any) -> Any:
    """A client's REST transport. The client itself would look for certificates, and add its own retries."""

    def send(verb: str, url: str, params: list[tuple[str, str]], data: str = "", **_: object) -> object:
        answer = session.request(verb, url, json.loads(data) if data else None, **dict(params))
        return SimpleNamespace(status_code=200, headers={}, content=json.dumps(answer))

    transport = client.get_transport_class("rest")(credentials=AnonymousCredentials())  # type: ignore[no-untyped-call]
    # It has no argument for this. Its own would follow redirects, and let ~/.netrc replace the token.
    verbs = ("GET", "POST", "PATCH", "DELETE")
    transport._session = SimpleNamespace(**{verb.lower(): partial(send, verb) for verb in verbs})
    return transport


def _protobuf(message: Any) -> Any:
    """IAM's messages are plain protocol buffers, and the libraries' own wrap one."""
    return type(message).pb(message) if hasattr(type(message), "pb") else message
