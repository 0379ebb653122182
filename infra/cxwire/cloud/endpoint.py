"""Where a URL is really sent: to itself, or to the loopback stand-in that CXWIRE_ENDPOINT names."""

import os
from urllib.parse import urlsplit

from cxwire.errors import InputError


def local_endpoint() -> str | None:
    endpoint = os.environ.get("CXWIRE_ENDPOINT", "").rstrip("/")
    if endpoint and urlsplit(endpoint).hostname not in ("127.0.0.1", "localhost", "::1"):
        fix = "Unset it; `cxwire sandbox` sets it."
        raise InputError("CXWIRE_ENDPOINT must be a loopback address.", fix=fix)
    return endpoint or None


def route(url: str) -> str:
    endpoint = local_endpoint()
    return f"{endpoint}/{url.removeprefix('https://')}" if endpoint and url.startswith("https://") else url
