"""The label that pulumi-gcp puts on what it creates.

pulumi-gcp renames the provider's own label in the source. Here the provider is given it among `labels`,
by the provider's own rule, and the program sees it only in `pulumiLabels` and `effectiveLabels`.
"""

from dataclasses import dataclass

from pulumi.runtime.rpc import UNKNOWN

from cxwire.sandbox.emulator.cloud import Json

LABEL = "goog-pulumi-provisioned"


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
