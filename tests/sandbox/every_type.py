"""A Pulumi program with one resource of each type that the adapter carries."""

import json

import pulumi
import pulumi_gcp as gcp

config = pulumi.Config()
here = {"project": "acme-support-dev"}
changing = config.get("changing") or "first"

apis = {
    name: gcp.projects.Service(name, service=f"{name}.googleapis.com", disable_on_destroy=False, **here)
    for name in ("ces", "agentregistry")
}
identity = gcp.projects.ServiceIdentity("agent", service=apis["ces"].service, **here)
account = gcp.serviceaccount.Account("account", account_id="weather-agent", **here)
role = gcp.projects.IAMCustomRole(
    "role", role_id="caller", title=changing, permissions=["ces.sessions.runSession"], **here
)
gcp.projects.IAMMember(
    "narrow",
    role=role.name,
    member="user:ana@example.com",
    condition={"title": "one app", "expression": 'resource.name == "projects/p/locations/us/apps/a"'},
    **here,
)
gcp.serviceaccount.IAMMember(
    "token",
    service_account_id=account.name,
    role="roles/iam.serviceAccountTokenCreator",
    member=identity.member,
)

gcp.artifactregistry.RepositoryIamMember(
    "puller",
    location="us-central1",
    repository="images",
    role="roles/artifactregistry.reader",
    member=account.member,
    **here,
)

secret = gcp.secretmanager.Secret(
    "secret", secret_id="key", replication={"auto": {}}, labels={"a": changing}, **here
)
version = gcp.secretmanager.SecretVersion(
    "version", secret=secret.id, secret_data=config.require_secret("key"), deletion_policy="ABANDON"
)
gcp.secretmanager.SecretIamMember(
    "reader", secret_id=secret.id, role="roles/secretmanager.secretAccessor", member=identity.member
)

service = gcp.cloudrunv2.Service(
    "service",
    name="hosted",
    location="us-central1",
    deletion_protection=False,
    template={
        "service_account": account.email,
        "containers": [
            {
                "image": "example.com/weather:1",
                "ports": {"container_port": 8080},
                "resources": {"limits": {"memory": "4Gi"}, "cpu_idle": False},
                "envs": [
                    {"name": "MODE", "value": changing},
                    {"name": "KEY", "value": config.require_secret("key")},
                ],
            }
        ],
    },
    **here,
)
gcp.cloudrunv2.ServiceIamMember(
    "invoker",
    name=service.name,
    location="us-central1",
    role="roles/run.invoker",
    member=identity.member,
    **here,
)

engine = gcp.vertex.AiReasoningEngine(
    "engine",
    display_name="research",
    description=changing,
    region="us-central1",
    spec={
        "class_methods": json.dumps([{"name": "on_message_send", "api_mode": "a2a_extension"}]),
        "deployment_spec": {"min_instances": 1, "max_instances": 10, "envs": [{"name": "A", "value": "b"}]},
        "source_code_spec": {
            "inline_source": {"source_archive": "H4sIAAAA"},
            "python_spec": {"entrypoint_module": "agent", "entrypoint_object": "agent"},
        },
    },
    **here,
)
gcp.vertex.AiReasoningEngineIamMember(
    "querier",
    reasoning_engine=engine.name,
    region="us-central1",
    role=role.name,
    member=identity.member,
    **here,
)

gcp.agentregistry.Service(
    "entry",
    location="global",
    service_id="weather",
    display_name=changing,
    agent_spec={"type": "NO_SPEC"},
    interfaces=[{"url": service.uri, "protocol_binding": "HTTP_JSON"}],
    opts=pulumi.ResourceOptions(depends_on=[apis["agentregistry"]]),
    **here,
)

bucket = gcp.storage.Bucket(
    "bucket",
    name="acme-state",
    location="US",
    uniform_bucket_level_access=True,
    public_access_prevention="enforced",
    versioning={"enabled": True},
    labels={"a": changing},
    **here,
)
gcp.storage.BucketIAMMember(
    "state", bucket=bucket.name, role="roles/storage.objectViewer", member="user:ana@example.com"
)
ring = gcp.kms.KeyRing("ring", name="state", location="us", **here)
key = gcp.kms.CryptoKey("key", name="state", key_ring=ring.id, rotation_period="7776000s")
gcp.kms.CryptoKeyIAMMember(
    "cipher", crypto_key_id=key.id, role="roles/cloudkms.cryptoKeyDecrypter", member="user:ana@example.com"
)
pool = gcp.iam.WorkloadIdentityPool("pool", workload_identity_pool_id="github", description=changing, **here)
gcp.iam.WorkloadIdentityPoolProvider(
    "provider",
    workload_identity_pool_id=pool.workload_identity_pool_id,
    workload_identity_pool_provider_id="actions",
    oidc={"issuer_uri": "https://token.actions.githubusercontent.com"},
    attribute_mapping={"google.subject": "assertion.sub"},
    attribute_condition=f'assertion.repository == "acme/{changing}"',
    **here,
)

monitoring = gcp.projects.Service(
    "monitoring", service="monitoring.googleapis.com", disable_on_destroy=False, **here
)
metric = gcp.logging.Metric("metric", name="failures", filter=f'jsonPayload.outcome="{changing}"', **here)
channel = gcp.monitoring.NotificationChannel(
    "channel", type="email", labels={"email_address": f"{changing}@example.com"}, project=monitoring.project
)
gcp.monitoring.AlertPolicy(
    "policy",
    display_name=changing,
    combiner="OR",
    conditions=[{"display_name": "Any", "condition_matched_log": {"filter": metric.filter}}],
    alert_strategy={"notification_rate_limit": {"period": "300s"}},
    notification_channels=[channel.name],
    **here,
)

pulumi.export("version", version.name)
pulumi.export("urls", service.urls)
pulumi.export("pool", pool.name)
