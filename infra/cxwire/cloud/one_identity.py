"""Keeps a Pulumi run to one identity.

Dynamic providers see only the environment, and `destroy` runs no program: it configures Google's provider
from the state. So whatever chooses the identity must be in the environment, and never in the state.
"""

from functools import partial
from typing import Any

import pulumi

from cxwire.cloud import session
from cxwire.errors import InputError

# The provider's settings, each with the variable that does its work.
_VARIABLES = {
    "accessToken": session.TOKEN_VARIABLE,
    "credentials": session.KEY_VARIABLES[0],
    "externalCredentials": session.DEFAULT_VARIABLE,
    "impersonateServiceAccount": session.IMPERSONATION_VARIABLE,
    "impersonateServiceAccountDelegates": session.DEFAULT_VARIABLE,
    "billingProject": session.BILLING_VARIABLE,
    "userProjectOverride": session.OVERRIDE_VARIABLE,
}
_CAUSE = "reaches Google's provider but not cxwire's own requests, so the two would not act as one."


def as_one_identity(opts: pulumi.ResourceOptions | None = None) -> pulumi.ResourceOptions:
    """A component's options, once no setting gives Google's provider an identity of its own.

    The stack's config is refused at once. An explicit provider's settings are known only later, so the
    options make the component, and with it every child, wait for that answer.
    """
    for key, variable in _VARIABLES.items():
        if _is_set(pulumi.Config("gcp").get(key)):
            fix = f"Run `pulumi config rm gcp:{key}`, and set the environment variable {variable} instead."
            raise InputError(f"The setting gcp:{key} {_CAUSE}", fix=fix)
    opts = opts or pulumi.ResourceOptions()
    checks = [
        pulumi.Output.from_input(pulumi.get(provider, _argument(key))).apply(partial(_refuse_argument, key))
        for provider in _google_providers(opts)
        for key in _VARIABLES
    ]
    if not checks:
        return opts
    nothing: pulumi.Output[Any] = pulumi.Output.all(*checks).apply(lambda _: [])
    return opts.merge(pulumi.ResourceOptions(depends_on=nothing))


def _google_providers(opts: pulumi.ResourceOptions) -> list[pulumi.ProviderResource]:
    listed = opts.providers.values() if isinstance(opts.providers, dict) else opts.providers or ()
    inherited = opts.parent.get_provider("gcp:index:Provider") if opts.parent else None
    given = (opts.provider, *listed, inherited)
    return [each for each in given if isinstance(each, pulumi.ProviderResource) and each.package == "gcp"]


def _refuse_argument(key: str, value: object) -> None:
    if _is_set(value):
        fix = f"Remove that argument, and set the environment variable {_VARIABLES[key]} instead."
        raise pulumi.RunError(str(InputError(f"The provider's `{_argument(key)}` {_CAUSE}", fix=fix)))


def _argument(key: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in key)


def _is_set(value: object) -> bool:
    return bool(value) and value != "false"
