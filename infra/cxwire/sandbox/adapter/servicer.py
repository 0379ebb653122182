"""Pulumi's provider protocol. The engine keeps track of which values are secret."""

import functools
import os
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf import any_pb2, empty_pb2, json_format, struct_pb2
from google.rpc import status_pb2  # type: ignore[import-untyped]
from pulumi.runtime.proto import plugin_pb2, provider_pb2, provider_pb2_grpc

from cxwire.errors import CxwireError, InputError
from cxwire.sandbox.adapter.bridged import Bridged
from cxwire.sandbox.adapter.direct import DIRECT_TYPES
from cxwire.sandbox.adapter.engine import BridgedEngine
from cxwire.sandbox.adapter.protocol import IMPERSONATION_VARIABLE, Plugin, errors
from cxwire.sandbox.adapter.resources import HalfMade, Live, ResourceType, session
from cxwire.sandbox.adapter.schema import PROVIDER, TYPES, load_shapes
from cxwire.sandbox.adapter.values import pack, to_terraform
from cxwire.sandbox.emulator.cloud import Json

# Credentials and endpoints in a stack's settings are not passed on.
_SETTINGS = ("project", "region", "zone", "billingProject")
_KINDS = {"google_vertex_ai_reasoning_engine": BridgedEngine}


def _reporting(method: Callable[["Servicer", Any], Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def serve(self: "Servicer", request: Any, context: grpc.ServicerContext) -> Any:
        try:
            return method(self, request)
        except CxwireError as error:
            if isinstance(error, HalfMade):
                context.set_trailing_metadata((("grpc-status-details-bin", _half_made(error, request)),))
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return serve


class Servicer(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, plugin: Plugin, version: str) -> None:
        self._plugin, self._version = plugin, version
        self._types: dict[str, ResourceType] = {}

    @_reporting
    def GetPluginInfo(self, request: Any) -> Any:
        return plugin_pb2.PluginInfo(version=self._version)

    @_reporting
    def Configure(self, request: Any) -> Any:
        given = _plain(request.args)
        settings = {key: value for key, value in given.items() if key in _SETTINGS} | _identity(given)
        shapes = load_shapes(self._plugin)
        config = to_terraform(shapes[PROVIDER], settings | {"addTerraformAttributionLabel": False})
        if failures := errors(
            self._plugin.call("Configure", terraform_version="1.11.0", config=pack(config))
        ):
            raise CxwireError("\n".join(failures))
        for token, name in TYPES.items():
            self._types[token] = _KINDS.get(name, Bridged)(
                plugin=self._plugin, type_name=name, shape=shapes[name]
            )
        for token, direct in DIRECT_TYPES.items():
            self._types[token] = direct(project=settings.get("project"))
        return provider_pb2.ConfigureResponse(supportsPreview=True)

    @_reporting
    def Check(self, request: Any) -> Any:
        try:
            return provider_pb2.CheckResponse(inputs=_struct(self._type(request).check(_plain(request.news))))
        except InputError as error:
            return provider_pb2.CheckResponse(failures=[provider_pb2.CheckFailure(reason=str(error))])

    @_reporting
    def Diff(self, request: Any) -> Any:
        inputs, reply = _ignoring(request), provider_pb2.DiffResponse
        difference = self._type(request).compare(Live(id=request.id, outputs=_plain(request.olds)), inputs)
        return reply(
            changes=reply.DIFF_SOME if difference.changed else reply.DIFF_NONE,
            diffs=difference.changed,
            replaces=difference.replacing,
            deleteBeforeReplace=bool(difference.replacing) and "name" in inputs,  # as pulumi-gcp decides it
        )

    @_reporting
    def Create(self, request: Any) -> Any:
        live = self._type(request).write(None, _plain(request.properties), preview=request.preview)
        return provider_pb2.CreateResponse(
            id="" if request.preview else live.id, properties=_struct(live.outputs)
        )

    @_reporting
    def Read(self, request: Any) -> Any:
        kind, inputs = self._type(request), _plain(request.inputs)
        live = kind.read(Live(id=request.id, outputs=_plain(request.properties) if inputs else {}))
        if live is None:
            return provider_pb2.ReadResponse()
        inputs = inputs or kind.inputs_of(live.outputs)
        return provider_pb2.ReadResponse(id=live.id, properties=_struct(live.outputs), inputs=_struct(inputs))

    @_reporting
    def Update(self, request: Any) -> Any:
        old = Live(id=request.id, outputs=_plain(request.olds))
        live = self._type(request).write(old, _ignoring(request), preview=request.preview)
        return provider_pb2.UpdateResponse(properties=_struct(live.outputs))

    @_reporting
    def Delete(self, request: Any) -> Any:
        self._type(request).delete(Live(id=request.id, outputs=_plain(request.properties)))
        return empty_pb2.Empty()

    @_reporting
    def Invoke(self, request: Any) -> Any:
        raise CxwireError(f"The sandbox carries no functions, so it cannot run {request.tok}.")

    def _type(self, request: Any) -> ResourceType:
        token = request.urn.split("::")[2].rpartition("$")[2]
        if token not in self._types:
            carried = ", ".join(
                sorted(f"{each[4:].partition('/')[0]}.{each.rpartition(':')[2]}" for each in self._types)
            )
            raise CxwireError(f"The sandbox does not carry {token}. It carries: {carried}.")
        return self._types[token]


def _identity(given: Json) -> Json:
    """Who the provider acts as. It would ask Google itself to impersonate, so it is handed the token."""
    settings: Json = {}
    if "userProjectOverride" in given:
        settings["userProjectOverride"] = str(given["userProjectOverride"]).lower() == "true"
    if account := given.get("impersonateServiceAccount") or os.environ.get(IMPERSONATION_VARIABLE):
        os.environ[IMPERSONATION_VARIABLE] = account
        settings["accessToken"] = session().authorization()["authorization"].removeprefix("Bearer ")
    return settings


def _ignoring(request: Any) -> Json:
    """The new inputs. As in pulumi-gcp, a switch that is ignored keeps the value that the state has."""
    olds = _plain(request.olds)
    kept = {key: olds[key] for key in request.ignoreChanges if isinstance(olds.get(key), bool)}
    return _plain(request.news) | kept


def _plain(values: struct_pb2.Struct) -> Json:
    return json_format.MessageToDict(values)


def _struct(values: Json) -> struct_pb2.Struct:
    return json_format.ParseDict(values, struct_pb2.Struct())


def _half_made(error: HalfMade, request: Any) -> bytes:
    detail = any_pb2.Any()
    detail.Pack(
        provider_pb2.ErrorResourceInitFailed(
            id=error.live.id,
            properties=_struct(error.live.outputs),
            reasons=[str(error)],
            inputs=request.properties,
        )
    )
    status = status_pb2.Status(code=grpc.StatusCode.UNKNOWN.value[0], message=str(error), details=[detail])
    return bytes(status.SerializeToString())
