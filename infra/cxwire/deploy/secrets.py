"""Secrets, and the versions whose values come from Pulumi's config."""

import shlex
from collections.abc import Mapping

import pulumi
import pulumi_gcp as gcp

from cxwire.cloud.secrets import clean_value
from cxwire.deploy.graph import Graph
from cxwire.deploy.resources import Secret
from cxwire.errors import InputError, Problem
from cxwire.wiring import SecretVersion, Wiring
from cxwire.wiring.model import Api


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


def store_secrets(graph: Graph, values: Mapping[str, str]) -> None:
    for secret in graph.wiring.secrets.values():
        owned = secret.source != "existing"
        made = Secret(
            project=secret.project,
            secret_id=secret.id,
            owned=owned,
            on_destroy=secret.on_destroy or ("delete-copies" if secret.source == "pulumi" else "keep"),
            locations=secret.locations,
            owner=graph.owner_of(secret) if owned else None,
            opts=graph.options(secret, Api(secret.project, secret.api)),
        )
        graph.provide(secret.resource, made)
        if secret.source == "pulumi":
            stored = graph.plan.state.outputs(f"secretmanager.SecretVersion {secret.label}")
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
