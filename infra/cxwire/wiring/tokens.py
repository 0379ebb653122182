"""The credentials that Google issues."""

from collections.abc import Sequence

from cxwire.wiring.iam import TOKEN_CREATOR, Need, Resource
from cxwire.wiring.targets import Authentication

# A tool with no authentication is taken to send the agent's access token: for Google's API hosts only.
ACCESS_TOKEN = Authentication(
    label="Google access token",
    config=None,
    scheme={"httpAuthSecurityScheme": {"scheme": "Bearer", "description": "A Google OAuth 2.0 access token"}},
)
ID_TOKEN = Authentication(
    label="Google ID token",
    config={"serviceAgentIdTokenAuthConfig": {}},
    scheme={
        "openIdConnectSecurityScheme": {
            "openIdConnectUrl": "https://accounts.google.com/.well-known/openid-configuration"
        }
    },
)


def token_of(account: Resource, scopes: Sequence[str] = ()) -> Authentication:
    """A service account's access token."""
    scoped = {"scopes": list(scopes)} if scopes else {}
    return Authentication(
        label=f"access token of {account.id}",
        config={"serviceAccountAuthConfig": {"serviceAccount": account.id, **scoped}},
        scheme=ACCESS_TOKEN.scheme,
        needs=(Need(account, TOKEN_CREATOR),),
    )
