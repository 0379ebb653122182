"""Secrets, and the versions whose values come from Pulumi's config."""

import shlex
from collections.abc import Mapping

import pulumi
import pulumi_gcp as gcp

from cxwire.cloud.secrets import clean_value
from cxwire.deploy.graph import Graph
from cxwire.deploy.resources import Secret
from cxwire.deploy.state import StackState
from cxwire.errors import InputError, Problem
from cxwire.wiring import Known, Reference, SecretVersion, Wiring, owned
from cxwire.wiring.model import Api
from cxwire.wiring.targets import Json


def configured_values(wiring: Wiring) -> dict[str, str]:
    values, faults = {}, []
    for name in (name for name, secret in wiring.secrets.items() if secret.source == "pulumi"):
        key = f"cxwire:{name}"
        fix = shlex.join(["pulumi", "config", "set", "--secret", key, "-s", pulumi.get_stack()])
        value = pulumi.runtime.get_config(key)
        if value is None:
            faults.append(Problem(None, f"The secret {name} has no value.", f"Run `{fix}`."))
        elif not pulumi.runtime.is_config_secret(key):
            faults.append(
                Problem(None, f"{key} is stored unencrypted.", f"Get a new key, and store it with `{fix}`.")
            )
        else:
            values[name] = clean_value(value, name)
    if faults:
        raise InputError.of(faults)
    return values


def unchanged_versions(wiring: Wiring, state: StackState, values: Mapping[str, str]) -> Known:
    """Returns the version of each key that the state has with its configured value. Any other is new."""
    versions: dict[Reference, str] = {}
    for name, value in values.items():
        secret = wiring.secrets[name]
        stored = _stored(secret, state)
        if stored.get("secretData") == value and stored.get("version"):
            versions[SecretVersion(secret.project, secret.id)] = stored["version"]
    return versions


def _stored(secret: owned.Secret, state: StackState) -> Json:
    return state.outputs(f"secretmanager.SecretVersion {secret.label}")


def store_secrets(graph: Graph, values: Mapping[str, str]) -> None:
    for secret in graph.wiring.secrets.values():
        is_ours = secret.source != "existing"
        made = Secret(
            project=secret.project,
            secret_id=secret.id,
            owned=is_ours,
            on_destroy=secret.on_destroy or ("delete-copies" if secret.source == "pulumi" else "keep"),
            locations=secret.locations,
            owner=graph.owner_of(secret) if is_ours else None,
            opts=graph.options(secret, Api(secret.project, secret.api)),
        )
        graph.provide_owned(secret, made)
        if secret.source == "pulumi":
            stored = _stored(secret, graph.plan.state)
            rotated = stored.get("secretData", values[secret.id]) != values[secret.id]
            version = gcp.secretmanager.SecretVersion(
                secret.label,
                secret=secret.resource.name,
                secret_data=pulumi.Output.secret(values[secret.id]),
                deletion_policy="ABANDON",  # calls in flight and served versions still use the old version
                opts=graph.after(
                    secret.resource,
                    additional_secret_outputs=["secretData"],
                    ignore_changes=[] if rotated else ["enabled"],  # it may be disabled after a leak
                ),
            )
            graph.generated[reference := SecretVersion(secret.project, secret.id)] = version.version
            graph.provide(reference, version)
