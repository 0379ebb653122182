"""The resource types that the adapter carries, and the shape of their values."""

import base64
import hashlib
import json
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from cxwire.files import write_atomically
from cxwire.sandbox.adapter import protocol
from cxwire.sandbox.emulator.discovery import camel
from cxwire.sandbox.programs import VERSIONS, cache_folder

TYPES = {
    "gcp:artifactregistry/repositoryIamMember:RepositoryIamMember": (
        "google_artifact_registry_repository_iam_member"
    ),
    "gcp:cloudrunv2/service:Service": "google_cloud_run_v2_service",
    "gcp:cloudrunv2/serviceIamMember:ServiceIamMember": "google_cloud_run_v2_service_iam_member",
    "gcp:iam/workloadIdentityPool:WorkloadIdentityPool": "google_iam_workload_identity_pool",
    "gcp:iam/workloadIdentityPoolProvider:WorkloadIdentityPoolProvider": (
        "google_iam_workload_identity_pool_provider"
    ),
    "gcp:kms/cryptoKey:CryptoKey": "google_kms_crypto_key",
    "gcp:kms/cryptoKeyIAMMember:CryptoKeyIAMMember": "google_kms_crypto_key_iam_member",
    "gcp:kms/keyRing:KeyRing": "google_kms_key_ring",
    "gcp:projects/iAMCustomRole:IAMCustomRole": "google_project_iam_custom_role",
    "gcp:projects/iAMMember:IAMMember": "google_project_iam_member",
    "gcp:projects/service:Service": "google_project_service",
    "gcp:secretmanager/secret:Secret": "google_secret_manager_secret",
    "gcp:secretmanager/secretIamMember:SecretIamMember": "google_secret_manager_secret_iam_member",
    "gcp:secretmanager/secretVersion:SecretVersion": "google_secret_manager_secret_version",
    "gcp:serviceaccount/account:Account": "google_service_account",
    "gcp:serviceaccount/iAMMember:IAMMember": "google_service_account_iam_member",
    "gcp:storage/bucket:Bucket": "google_storage_bucket",
    "gcp:storage/bucketIAMMember:BucketIAMMember": "google_storage_bucket_iam_member",
    "gcp:vertex/aiReasoningEngine:AiReasoningEngine": "google_vertex_ai_reasoning_engine",
    "gcp:vertex/aiReasoningEngineIamMember:AiReasoningEngineIamMember": (
        "google_vertex_ai_reasoning_engine_iam_member"
    ),
}
PROVIDER = "provider"
_LIST, _SET = 2, 3


@dataclass(frozen=True, kw_only=True)
class Shape:
    kind: Literal["scalar", "object", "list", "map"] = "scalar"
    fields: dict[str, "Shape"] = field(default_factory=dict)
    """An object's fields; those of each item, for a list or a map."""
    block: bool = False
    single: bool = False
    """A list of at most one, which Pulumi shows as the item itself."""
    settable: bool = True
    computed: bool = False
    sensitive: bool = False
    write_only: bool = False

    def pulumi_name(self, name: str) -> str:
        if self.kind == "list" and not self.single and not re.search("([^s]s|data)$", name):
            name = re.sub("([sx])$", r"\1e", re.sub("y$", "ie", name)) + "s"
        return "pulumiLabels" if name == "terraform_labels" else camel(name)


def load_shapes(plugin: protocol.Plugin) -> dict[str, Shape]:
    """By Terraform type name. The whole schema is slow to get, so the part in use is cached."""
    sources = Path(__file__).read_bytes() + Path(protocol.__file__).read_bytes()
    key = f"{VERSIONS['terraform-provider-google']}_{hashlib.sha256(sources).hexdigest()[:12]}"
    cached = cache_folder() / f"schema_{key}"
    if not cached.exists():
        whole = plugin.call("GetSchema")
        used = [each for each in whole.resource_schemas if each.key in TYPES.values()]
        part = type(whole)(provider=whole.provider, resource_schemas=used)
        part.DiscardUnknownFields()
        write_atomically(cached, base64.b64encode(part.SerializeToString()).decode())
    schema = protocol.message_classes()["GetSchemaReply"].FromString(base64.b64decode(cached.read_bytes()))
    shapes = {each.key: _of_block(each.value.block) for each in schema.resource_schemas}
    return shapes | {PROVIDER: _of_block(schema.provider.block)}


def _of_block(block: Any) -> Shape:
    fields = {
        each.name: replace(
            _of_type(json.loads(each.type)),
            settable=each.required or each.optional,
            computed=each.computed,
            sensitive=each.sensitive,
            write_only=each.write_only,
        )
        for each in block.attributes
    }
    for each in block.block_types:
        shape = _of_block(each.block)
        single = each.max_items == 1 or each.type_name == "batching"  # a provider's blocks state no limit
        listed = replace(shape, kind="list", block=True, single=single)
        fields[each.type_name] = listed if each.nesting in (_LIST, _SET) else shape
    return Shape(kind="object", fields=fields)


def _of_type(spelled: Any) -> Shape:
    if isinstance(spelled, str):
        return Shape()
    kind, inner = spelled[:2]
    if kind == "object":
        return Shape(kind="object", fields={name: _of_type(each) for name, each in inner.items()})
    return Shape(kind="map" if kind == "map" else "list", fields=_of_type(inner).fields)
