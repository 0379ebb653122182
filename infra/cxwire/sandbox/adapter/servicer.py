"""Pulumi's provider protocol. The engine keeps track of which values are secret."""

import functools
from collections.abc import Callable
from typing import Any

import grpc
from google.protobuf import any_pb2, empty_pb2, json_format, struct_pb2
from google.rpc import status_pb2  # type: ignore[import-untyped]
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2, provider_pb2_grpc

from cxwire.errors import CxwireError, InputError
from cxwire.sandbox.adapter.bridged import Bridged, BridgedEngine
from cxwire.sandbox.adapter.direct import DIRECT_TYPES
from cxwire.sandbox.adapter.protocol import Plugin, errors
from cxwire.sandbox.adapter.resources import HalfMade, Live, ResourceHandler
from cxwire.sandbox.adapter.schema import PROVIDER, TYPES, load_shapes, pack, to_terraform
from cxwire.sandbox.adapter.settings import ProviderSettings
from cxwire.sandbox.emulator.cloud import Json

_KINDS = {"google_vertex_ai_reasoning_engine": BridgedEngine}
# pulumi-gcp deletes these before it replaces them, and also whatever is given a `name`.
_DELETED_FIRST = (
    "google_project_iam_custom_role",
    "google_project_iam_member",
    "google_secret_manager_secret",
    "google_service_account",
)
_NO_PROJECT = (
    "unable to detect a global setting for GCP Project. "
    "Set gcp:project, or set gcp:disableGlobalProjectWarning to true."
)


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
    def __init__(self, plugin: Plugin, version: str, engine_address: str) -> None:
        self._plugin, self._version, self._engine_address = plugin, version, engine_address
        self._types: dict[str, ResourceHandler] = {}

    @_reporting
    def GetPluginInfo(self, request: Any) -> Any:
        return plugin_pb2.PluginInfo(version=self._version)

    @_reporting
    def CheckConfig(self, request: Any) -> Any:
        if ProviderSettings(_plain(request.news)).warns_of_no_project:
            with grpc.insecure_channel(self._engine_address) as channel:
                warning = engine_pb2.LogRequest(
                    severity=engine_pb2.WARNING, message=_NO_PROJECT, urn=request.urn
                )
                engine_pb2_grpc.EngineStub(channel).Log(warning)
        return provider_pb2.CheckResponse(inputs=request.news)

    @_reporting
    def Configure(self, request: Any) -> Any:
        settings, shapes = ProviderSettings(_plain(request.args)), load_shapes(self._plugin)
        config = to_terraform(shapes[PROVIDER], settings.for_provider())
        if failures := errors(
            self._plugin.call("Configure", terraform_version="1.11.0", config=pack(config))
        ):
            raise CxwireError("\n".join(failures))
        for token, name in TYPES.items():
            self._types[token] = _KINDS.get(name, Bridged)(
                plugin=self._plugin, type_name=name, shape=shapes[name], attribution=settings.attribution
            )
        for token, direct in DIRECT_TYPES.items():
            self._types[token] = direct(project=settings.project)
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
        # pulumi-gcp drops what is ignored from the provider's plan, outputs included.
        changed = [name for name in difference.changed if name not in request.ignoreChanges]
        replacing = [name for name in difference.replacing if name in changed]
        deleted_first = "name" in inputs or TYPES.get(_token(request)) in _DELETED_FIRST
        return reply(
            changes=reply.DIFF_SOME if changed else reply.DIFF_NONE,
            diffs=changed,
            replaces=replacing,
            deleteBeforeReplace=bool(replacing) and deleted_first,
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

    def _type(self, request: Any) -> ResourceHandler:
        token = _token(request)
        if token not in self._types:
            carried = ", ".join(
                sorted(f"{each[4:].partition('/')[0]}.{each.rpartition(':')[2]}" for each in self._types)
            )
            raise CxwireError(f"The sandbox does not carry {token}. It carries: {carried}.")
        return self._types[token]


def _token(request: Any) -> str:
    return str(request.urn.split("::")[2].rpartition("$")[2])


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
