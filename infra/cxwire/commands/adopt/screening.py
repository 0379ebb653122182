"""Keeps the keys that people typed into a tool out of the files that describe it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cxwire.cards.openapi import read_openapi, upload_text
from cxwire.cards.openapi.keys import keys_in_document
from cxwire.commands.adopt.entries import Entry, File, LeftOut
from cxwire.errors import InputError
from cxwire.files import json_text
from cxwire.text import UUID, keys_in
from cxwire.wiring.targets import Json

_PARTS = {"card": "card", "openapi": "OpenAPI document", "url": "address", "auth": "credential's settings"}


def screen(entry: Entry) -> None:
    """Cuts a key out where `up` then leaves the tool as it is. Raises `LeftOut` for one anywhere else."""
    remote, settings = entry.remote or {}, entry.call["tool"]
    cut = [*_cut_card(remote, entry.url), *_cut_document(remote, entry.url)]
    if keys_of(settings.get("description")):
        del settings["description"]
        cut.append("description")
    entry.notes += [
        f"Its {part} seems to hold a key, which was not copied. The tool keeps it; replace that key."
        for part in cut
    ]
    parts = {"url": entry.url, **remote, **entry.call, **settings, "secret": [*entry.secrets.items()]}
    found = [name for name, value in parts.items() if name != "tool" and keys_of(value)]
    # With no credential of its own, a third party can know its caller only by the address.
    if remote.get("auth", {}).get("kind") in ("none", "id_token") and UUID.search(
        entry.url.split("/", 3)[-1]
    ):
        found.append("url")
    if found:
        raise LeftOut(
            f"its {_PARTS.get(found[0], f'`{found[0]}`')} seems to hold a key. Move that into Secret "
            "Manager, or if it is none, name the tool with `cxwire adopt --not-a-key`"
        )


def keys_of(value: object) -> list[str]:
    if isinstance(value, File):
        return [] if value.folder == "certs" else list(keys_in_document(value.content))
    if isinstance(value, dict):
        return [
            key
            for name, each in value.items()
            for key in (keys_in(str(each), random=False) if name == "client_id" else keys_of([name, each]))
        ]
    if isinstance(value, list | tuple):
        return [key for each in value for key in keys_of(each)]
    return keys_in(value) if isinstance(value, str) else []


def _cut_card(remote: Json, url: str) -> Iterator[str]:
    """Only one address is called, so no other is copied, whatever it holds."""
    if file := remote.get("card"):
        card = json.loads(file.content)
        listed = card["supportedInterfaces"]
        called = [each for each in listed if each.get("url") == url]
        remote["card"] = replace(file, content=json_text(card | {"supportedInterfaces": called}))
        if keys_of([each for each in listed if each not in called]):
            yield "card's other address"


def _cut_document(remote: Json, url: str) -> Iterator[str]:
    """A toolset is compared without its comments, its security schemes and what no operation uses."""
    if (file := remote.get("openapi")) and keys_of(file):
        with suppress(InputError):
            document = read_openapi(file.content.encode(errors="replace"), Path(f"document{file.ending}"))
            remote["openapi"] = File("specs", ".yaml", upload_text(document, url))
            yield "OpenAPI document"
