"""The `gcp:` settings of a stack, or the arguments of an explicit provider, as pulumi-gcp takes them.

One of them is the label that pulumi-gcp puts on what it creates. Here the provider is given it among
`labels`, by the provider's own rule, and the program sees it only in `pulumiLabels` and `effectiveLabels`.
"""

import json
import os
from dataclasses import dataclass

from pulumi.runtime.rpc import UNKNOWN

from cxwire.errors import InputError
from cxwire.sandbox.adapter.protocol import IMPERSONATION_VARIABLE
from cxwire.sandbox.adapter.resources import session
from cxwire.sandbox.emulator.cloud import Json

LABEL = "goog-pulumi-provisioned"
_PROJECT_VARIABLES = ("GOOGLE_PROJECT", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "CLOUDSDK_CORE_PROJECT")
# The engine sends each of these as JSON text.
_ENCODED = (
    *("addPulumiAttributionLabel", "batching", "defaultLabels"),
    *("disableGlobalProjectWarning", "scopes", "userProjectOverride"),
)
# The sandbox chooses the credentials and the endpoints.
_REPLACED = (
    *("accessToken", "credentials", "externalCredentials"),
    *("impersonateServiceAccount", "impersonateServiceAccountDelegates"),
    *("preferGlobalEndpoints", "preferRegionalEndpoints", "universeDomain"),
)
# These are for the engine or the plugin, and not for Google's provider.
_PLUGINS_OWN = (
    *("version", "pluginDownloadURL", "disableGlobalProjectWarning", "skipRegionValidation"),
    *("googlePartnerName", "disableGooglePartnerName"),
    *("addPulumiAttributionLabel", "pulumiAttributionLabelAdditionStrategy"),
)


@dataclass(frozen=True, kw_only=True)
class Attribution:
    proactive: bool = False
    """Whether a resource that was made without the label gains it."""

    def added(self, config: Json, prior: Json | None) -> Json:
        if "terraform_labels" not in config or config["labels"] == UNKNOWN:
            return config
        if prior and not self.proactive and LABEL not in (prior["effective_labels"] or {}):
            return config
        return config | {"labels": {LABEL: "true"} | (config["labels"] or {})}


def as_stated(state: Json, inputs: Json) -> Json:
    """The state, with the label in `labels` only if the program put it there."""
    labels = state.get("labels")
    if not isinstance(labels, dict) or LABEL in (inputs.get("labels") or {}):
        return state
    return state | {"labels": {key: value for key, value in labels.items() if key != LABEL}}


@dataclass(frozen=True)
class ProviderSettings:
    given: Json

    @property
    def project(self) -> str | None:
        return self.given.get("project") or next(filter(None, map(os.environ.get, _PROJECT_VARIABLES)), None)

    @property
    def warns_of_no_project(self) -> bool:
        silenced = os.environ.get("PULUMI_GCP_DISABLE_GLOBAL_PROJECT_WARNING") in ("true", "1")
        return not (self.project or silenced or self._value("disableGlobalProjectWarning"))

    @property
    def attribution(self) -> Attribution | None:
        if self._value("addPulumiAttributionLabel") is False:
            return None
        strategy = self.given.get("pulumiAttributionLabelAdditionStrategy", "CREATION_ONLY")
        if strategy not in ("CREATION_ONLY", "PROACTIVE"):
            raise InputError("gcp:pulumiAttributionLabelAdditionStrategy must be CREATION_ONLY or PROACTIVE.")
        return Attribution(proactive=strategy == "PROACTIVE")

    def for_provider(self) -> Json:
        passed = self.given.keys() - {*_REPLACED, *_PLUGINS_OWN}
        settings = {key: self._value(key) for key in passed if not key.endswith("CustomEndpoint")}
        if isinstance(labels := settings.get("defaultLabels"), dict):
            settings["defaultLabels"] = {
                k: v if isinstance(v, str) else json.dumps(v) for k, v in labels.items()
            }
        # The provider would ask Google itself to impersonate, so it is handed the token.
        if account := self.given.get("impersonateServiceAccount") or os.environ.get(IMPERSONATION_VARIABLE):
            os.environ[IMPERSONATION_VARIABLE] = account
            settings["accessToken"] = session().authorization()["authorization"].removeprefix("Bearer ")
        return settings | {"addTerraformAttributionLabel": False}  # `Attribution` adds Pulumi's instead

    def _value(self, key: str) -> object:
        value = self.given.get(key)
        try:
            return (
                json.loads(value)
                if key in _ENCODED and isinstance(value, str) and value != UNKNOWN
                else value
            )
        except ValueError:
            raise InputError(f"The setting gcp:{key} is not valid JSON.") from None
