"""Addresses and ids that are made from names in the stack. Users' state holds them, so they never change."""

import hashlib
import re
from functools import cache
from urllib.parse import urlsplit

from cxwire.stack.values import POSSIBLE_CES_ID
from cxwire.wiring.unknowns import Reference, joined
from cxwire.wiring.values import ResourceName

CES_API = "ces.googleapis.com"
CES_URL = f"https://{CES_API}/v1"
# How Google's REST addresses begin, for the kinds that recognise them.
LOCATIONS_PATH = r"v1(?:beta1?|alpha)?/projects/(?P<project>[^/]+)/locations"
MAX_DNS_LABEL = 63


@cache  # an app's tools share one name, which is then parsed once
def app_name(project: str, location: str, app_id: str) -> ResourceName:
    return ResourceName(f"projects/{project}/locations/{location}/apps/{app_id}")


def is_possible_ces_id(text: str) -> bool:
    return re.fullmatch(POSSIBLE_CES_ID, text) is not None


def ces_id(key: str) -> str:
    """An id that CES accepts: the key itself, if that is one."""
    return key if is_possible_ces_id(key) else f"{key[:27]}-{digest(key)[:8]}"


def agent_account_id(name: str) -> str:
    """The id of a hosted agent's own service account."""
    if re.fullmatch(r"[a-z][a-z0-9-]{0,23}", name):
        return f"{name}-agent"
    plain = re.sub(r"[^a-z0-9-]", "-", name.lower())
    return f"{(plain if plain[0].isalpha() else f'a{plain}')[:23]}-{digest(name)[:6]}"


def run_url(service: str, number: str | Reference, region: str) -> str:
    return joined(f"https://{service}-", number, f".{region}.run.app")


def origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}"


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
