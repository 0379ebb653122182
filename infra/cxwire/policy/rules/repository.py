"""Whether a CEL condition admits only named GitHub repositories. A form that is not recognised does not."""

import re
from collections.abc import Mapping

_TEXT = r"""(?:'[^'\\]+'|"[^"\\]+")"""
_SUBJECT = r"""['"]repo:[^/:'"\\]+/[^/:'"\\]+:[^'"\\]*['"]"""
_CLAIM = r"assertion\.repository(?:_id)?"
_PINS = re.compile(
    "|".join(
        [
            f"{_CLAIM}=={_TEXT}",
            f"{_TEXT}=={_CLAIM}",
            rf"{_CLAIM}in\[{_TEXT}(?:,{_TEXT})*,?\]",
            rf"assertion\.sub=={_SUBJECT}",
            rf"assertion\.sub\.startsWith\({_SUBJECT}\)",
        ]
    )
)
_TOKENS = re.compile(r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|//[^\n]*|\|\||&&|[\w.]+|\S""")


def pins_repository(condition: str, mapping: Mapping[str, str]) -> bool:
    """`mapping` is the provider's attribute mapping, which says what `attribute.NAME` stands for."""
    tokens = [token for token in _TOKENS.findall(condition) if not token.startswith("//")]
    return _pins([mapping.get(token, token).strip() for token in tokens])


def _pins(tokens: list[str]) -> bool:
    if len(_split(tokens, "?")) > 1:
        return False
    if len(branches := _split(tokens, "||")) > 1:
        return all(map(_pins, branches))
    if len(terms := _split(tokens, "&&")) > 1:
        return any(map(_pins, terms))
    if tokens[:1] == ["("] and _split(tokens, ")")[1:] == [[]]:
        return _pins(tokens[1:-1])
    return bool(_PINS.fullmatch("".join(tokens)))


def _split(tokens: list[str], separator: str) -> list[list[str]]:
    """At each separator that is outside all brackets."""
    parts: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == separator and depth == 0:
            parts.append([])
        else:
            parts[-1].append(token)
    return parts
