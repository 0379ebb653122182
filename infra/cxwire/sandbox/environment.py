"""The environment in which Pulumi, Google's provider and cxwire see the emulator and nothing else."""

import os
import sys
from pathlib import Path

from cxwire.card_files import REHEARSAL_VARIABLE
from cxwire.sandbox.launcher import settings_folder
from cxwire.sandbox.state_key import key_settings

_REMOVED_PREFIXES = ("PULUMI_", "GOOGLE_", "GCLOUD_", "CLOUDSDK_", "GCE_", "VAULT_", "USER_PROJECT_OVERRIDE")
_ENDPOINTS = {
    "ARTIFACT_REGISTRY": "artifactregistry.googleapis.com/v1",
    "CLOUD_RUN_V2": "run.googleapis.com/v2",
    "IAM_BETA": "iam.googleapis.com/v1",
    "IAM": "iam.googleapis.com/v1",
    "KMS": "cloudkms.googleapis.com/v1",
    "LOGGING": "logging.googleapis.com/v2",
    "MONITORING": "monitoring.googleapis.com",
    "RESOURCE_MANAGER": "cloudresourcemanager.googleapis.com/v1",
    "SECRET_MANAGER": "secretmanager.googleapis.com/v1",
    "SERVICE_USAGE": "serviceusage.googleapis.com/v1",
    "STORAGE": "storage.googleapis.com/storage/v1",
    "VERTEX_AI": "{{region}}-aiplatform.googleapis.com/v1",
}


def environment(*, endpoint: str, token: str, state: Path, scratch: Path) -> dict[str, str]:
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(_REMOVED_PREFIXES) and not name.lower().endswith("_proxy")
    }
    # The emulator refuses whatever reaches it as a proxy, so stray requests fail at once.
    proxies = {"http_proxy": endpoint, "https_proxy": endpoint, "no_proxy": "127.0.0.1,localhost,::1"}
    folders = (scratch / "bin", Path(sys.executable).parent, os.environ.get("PATH", os.defpath))
    return {
        **inherited,
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        **{f"GOOGLE_{name}_CUSTOM_ENDPOINT": f"{endpoint}/{base}/" for name, base in _ENDPOINTS.items()},
        **key_settings(endpoint),
        "PATH": os.pathsep.join(map(str, folders)),
        "CXWIRE_ENDPOINT": endpoint,
        "CXWIRE_BOOTSTRAP_SETTINGS": str(settings_folder("bootstrap/Pulumi.yaml", state)),
        "CXWIRE_GRANT_SECONDS": "0",  # here a grant takes effect at once
        REHEARSAL_VARIABLE: str(state / "files"),
        "GOOGLE_OAUTH_ACCESS_TOKEN": token,
        # A search for credentials ends at this missing file, before the user's own or a metadata server.
        "GOOGLE_APPLICATION_CREDENTIALS": str(scratch / "the-sandbox-has-no-credentials"),
        "CLOUDSDK_CONFIG": str(scratch / "gcloud"),
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",  # Pulumi has pip list the packages
        "PLUGIN_UNIX_SOCKET_DIR": str(scratch),
        "PULUMI_BACKEND_URL": f"file://{state}",
        "PULUMI_CONFIG_PASSPHRASE": "sandbox",  # for a stack that `pulumi stack init` made
        "PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION": "true",
        "PULUMI_HOME": str(state / "home"),
        "PULUMI_IGNORE_AMBIENT_PLUGINS": "true",
        "PULUMI_PYTHON_CMD": sys.executable,
        "PULUMI_SKIP_UPDATE_CHECK": "true",
    }
