"""Hosting a remote on Vertex AI Agent Engine."""

import base64
import json
from typing import Any

import pulumi
import pulumi_gcp as gcp

from cxwire.deploy.archive import source_archive
from cxwire.deploy.graph import Graph
from cxwire.deploy.plain_source import sealing
from cxwire.deploy.state import name_of
from cxwire.wiring.owned import Engine
from cxwire.wiring.targets import Json
from cxwire.wiring.unknowns import EngineIdentity

# Vertex's SDK derives these from its A2aAgent; a deployment from source has to state them.
_METHODS = (
    *("on_message_send", "on_get_task", "on_list_tasks", "on_cancel_task"),
    *("on_create_task_push_notification_config", "on_get_task_push_notification_config"),
    *("on_list_task_push_notification_configs", "on_delete_task_push_notification_config"),
)
_STREAMING_METHODS = ("on_message_send_stream", "on_subscribe_to_task")


def class_methods(card: Json) -> list[Json]:
    names = _METHODS + (_STREAMING_METHODS if card["capabilities"]["streaming"] else ())
    shared = {
        "api_mode": "a2a_extension",
        "parameters": {"type": "object", "properties": {}, "required": ["request", "context"]},
        "a2a_agent_card": json.dumps(card),
    }
    return [{"name": name, **shared} for name in names]


def host_on_agent_engine(graph: Graph, engine: Engine, opts: pulumi.ResourceOptions) -> pulumi.CustomResource:
    # Untyped, since mypy runs out of memory when it explains a mismatch with this class's overloads.
    spec: Any = {
        "agent_framework": "a2a",
        "agent_card": _compact(engine.card),
        "class_methods": _compact(class_methods(engine.card)),
        "deployment_spec": {
            "min_instances": engine.min_instances,
            "max_instances": engine.max_instances,
            "resource_limits": {"cpu": str(engine.cpu), "memory": engine.memory},
            "envs": [
                {"name": name, "value": graph.filled(value)} for name, value in sorted(engine.env.items())
            ],
        },
        **_code(engine),
        **({"service_account": engine.account.email} if engine.account else {}),
        **({"identity_type": "AGENT_IDENTITY"} if engine.agent_identity else {}),
    }
    made = gcp.vertex.AiReasoningEngine(
        name_of(engine),
        project=engine.project,
        region=engine.region,
        display_name=engine.display_name,
        description=graph.mark_of(engine),
        deletion_policy="FORCE" if engine.disposable else None,  # or Google refuses one with sessions
        spec=spec,
        opts=opts.merge(sealing(graph.plan.state, engine)),
    )
    graph.generated[engine.reference] = made.name.apply(lambda name: name.rpartition("/")[2])
    if engine.agent_identity:
        identity = made.spec.apply(lambda found: f"principal://{found and found.effective_identity}")
        graph.generated[EngineIdentity(engine.reference)] = pulumi.Output.unsecret(identity)
    return made


def _code(engine: Engine) -> Json:
    if not (engine.source and engine.entrypoint):
        return {"container_spec": {"image_uri": engine.image, "port": engine.port}}
    module, _, entry_object = engine.entrypoint.partition(":")
    python = {
        "entrypoint_module": module,
        "entrypoint_object": entry_object,
        "requirements_file": engine.requirements,
        "version": engine.python,
    }
    inline = {
        "source_archive": pulumi.Output.secret(base64.b64encode(source_archive(engine.source)).decode())
    }
    return {"source_code_spec": {"inline_source": inline, "python_spec": python}}


def _compact(value: object) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))
