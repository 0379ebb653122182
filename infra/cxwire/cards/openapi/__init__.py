"""Reads an OpenAPI document, and writes the part of it that a toolset may use."""

from cxwire.cards.openapi.model import ApiDocument, Operation
from cxwire.cards.openapi.read import read_openapi
from cxwire.cards.openapi.write import Inputs, inputs_of, require_sound, same_api, upload_text

__all__ = [
    "ApiDocument",
    "Inputs",
    "Operation",
    "inputs_of",
    "read_openapi",
    "require_sound",
    "same_api",
    "upload_text",
]
