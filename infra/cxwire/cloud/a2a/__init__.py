"""A small A2A client for the dialects and credentials that Google's agents use."""

from cxwire.cloud.a2a.client import Client
from cxwire.cloud.a2a.credentials import AccessToken, ApiKey, Bearer, IdToken, OAuthClient
from cxwire.cloud.a2a.destination import Destination, Dialect
from cxwire.cloud.a2a.reply import Reply
from cxwire.cloud.a2a.transport import CallError

__all__ = [
    "AccessToken",
    "ApiKey",
    "Bearer",
    "CallError",
    "Client",
    "Destination",
    "Dialect",
    "IdToken",
    "OAuthClient",
    "Reply",
]
