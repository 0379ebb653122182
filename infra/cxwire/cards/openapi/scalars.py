"""Loads and dumps OpenAPI's YAML. An unquoted value keeps its meaning: `version: 1.10` is text."""

import re
from typing import Any, ClassVar

import yaml

from cxwire.cards.openapi.model import DATA, Tree, objects

_LITERAL = re.compile(
    r"([-+]?((0|[1-9]\d{0,99})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?|true|True|TRUE|false|False|FALSE)\Z",
    re.ASCII,
)
NUMERIC = ("minimum", "maximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems")
# YAML's parser refuses these characters, or takes them for line ends. While it reads, others stand for them.
_DISGUISE = {each: 0x10F000 + each % 0x100 for each in (*range(0x7F, 0xA0), 0x2028, 0x2029, 0xFFFE, 0xFFFF)}
_REVEAL = {stand_in: each for each, stand_in in _DISGUISE.items()}
_TEXT = ("openapi", "version", "title", "summary", "description", "operationId", "name", "pattern", "format")
_TAG = "tag:yaml.org,2002:"


class _Unquoted(str):
    """A value that looks like a number or a truth value."""


class _Decimal(float):
    """A number that is written back as it was typed."""

    typed: str


class _TextLoader(yaml.CSafeLoader):
    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {}  # type: ignore[misc]

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode):
            self.flatten_mapping(node)
            return {_revealed(key.value): self.construct_object(value) for key, value in node.value}
        if isinstance(node, yaml.SequenceNode):
            return [self.construct_object(item) for item in node.value]
        if node.tag == f"{_TAG}null":
            return None
        literal = node.tag != f"{_TAG}str" and _LITERAL.match(node.value)
        return _Unquoted(node.value) if literal else _revealed(node.value)


class _Dumper(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


_TextLoader.add_implicit_resolver(f"{_TAG}merge", re.compile(r"<<\Z"), None)
_TextLoader.add_implicit_resolver(f"{_TAG}null", re.compile(r"(~|null|)\Z"), None)
_TextLoader.add_implicit_resolver(f"{_TAG}float", _LITERAL, None)
# YAML 1.2 reads more as a number than PyYAML does, so such text needs quotes too.
_Dumper.add_implicit_resolver(f"{_TAG}float", re.compile(r"([-+]?[\d.]+([eE][-+]?\d+)?|0o\d+)\Z"), None)
_Dumper.add_representer(_Decimal, lambda dumper, value: dumper.represent_scalar(f"{_TAG}float", value.typed))


def disguised(text: str) -> bytes:
    return text.translate(_DISGUISE).encode(errors="replace")


def _revealed(text: str) -> str:
    return text if text.isascii() else text.translate(_REVEAL)


def decimal(typed: str) -> float:
    """Older readers of YAML take a number for text unless it has a point, and a sign in its exponent."""
    number, (digits, mark, exponent) = _Decimal(typed), typed.lower().removeprefix("+").partition("e")
    whole, _, fraction = digits.partition(".")
    sign = "+" * exponent[:1].isdigit()
    number.typed = f"{whole if whole.strip('-') else f'{whole}0'}.{fraction or 0}{mark}{sign}{exponent}"
    return number


def load(content: bytes) -> Tree:
    """The map in `content`, which `parse_yaml` has found to be sound and within the limits."""
    document = next(each for each in yaml.load_all(content, _TextLoader) if each is not None)
    for keys, each in objects(document):
        schema = each["schema"] if isinstance(each.get("schema"), dict) else each
        textual = schema.get("type") in ("string", ["string", "null"], ["null", "string"])
        textual = textual or keys[-2:-1] == ("variables",)
        for key in each.keys() & {*_TEXT, "tags", "required", *((*DATA, "examples") if textual else ())}:
            if isinstance(each[key], list):
                each[key] = [str(item) if isinstance(item, str) else item for item in each[key]]
            elif isinstance(each[key], str) and key != "required":
                each[key] = str(each[key])
    return {key: _settled(value) for key, value in document.items()}


def _settled(value: object) -> object:
    if isinstance(value, dict):
        return {key: _settled(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_settled(item) for item in value]
    if not isinstance(value, _Unquoted):
        return value
    if value.isalpha():
        return value.lower() == "true"
    return int(value) if value.lstrip("+-").isdecimal() else decimal(str(value))


def dump(document: Tree) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1 << 20)
