"""Agent cards as they are published: A2A 1.0, 0.3, or a mixture."""

import json
import re
from collections import Counter
from pathlib import Path
from typing import Any

from cxwire.cards.fields import Fields
from cxwire.cards.interfaces import usable_interfaces, version_warnings
from cxwire.cards.model import Card, CardError, Fault, Skill
from cxwire.document import parse_yaml, paste_hint_at
from cxwire.errors import FileError, Location, Problem
from cxwire.text import quoted

_TEXT = re.compile(r"(text(/(plain|markdown|\*))?|\*(/\*)?)\s*(;|$)", re.IGNORECASE)
_SECURITY_KEYS = ("security", "securityRequirements")
_SKILL_KEYS = ("id", "name", "description", "tags", "examples", "inputModes", "outputModes", *_SECURITY_KEYS)
_CARD_KEYS = (
    *("description", "version", "skills", "protocolVersion", "name", "capabilities", "provider", "iconUrl"),
    *("defaultInputModes", "defaultOutputModes", "supportedInterfaces", "additionalInterfaces", "url"),
    *("preferredTransport", "documentationUrl", "securitySchemes", "signatures", *_SECURITY_KEYS),
    "supportsAuthenticatedExtendedCard",
)


def parse_card(content: bytes, path: Path) -> Any:
    """The data in a card file: YAML if `path` says so, else JSON. Numbers stay as they were typed."""
    problems: list[Problem] = []

    def distinct(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                problems.append(Problem(Location(path), f"Duplicate key {quoted(key)}.", "Remove one."))
        return dict(pairs)

    def not_a_number(word: str) -> None:
        # The first one outside a string: the parser does not say where it is.
        found = (each for each in re.finditer(rb'"(?:[^"\\]|\\.)*"|(NaN|Infinity)', content) if each[1])
        line = content.count(b"\n", 0, next((each.start() for each in found), 0)) + 1
        cause = f"This is not valid JSON: `{word}` is no JSON value."
        raise FileError([Problem(Location(path, line), cause, "Write a number, or put it in quotes.")])

    data = None
    try:
        if path.suffix.lower() in (".yaml", ".yml"):
            data = parse_yaml(content, path, problems).plain()
        else:
            data = json.loads(
                content,
                object_pairs_hook=distinct,
                parse_float=str,
                parse_int=str,
                parse_constant=not_a_number,
            )
    except json.JSONDecodeError as error:
        fix = "JSON has double quotes, no comments and no trailing commas. A card named .yaml may have them."
        cause = f"This is not valid JSON: {error.msg if error.doc.strip() else 'the file is empty'}."
        problems.append(
            Problem(Location(path, error.lineno), cause, fix + paste_hint_at(content, error.lineno))
        )
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        problems.append(Problem(Location(path, line), "The file is not UTF-8 text.", "Save it as UTF-8."))
    except RecursionError:
        problems.append(Problem(Location(path), "Nesting is deeper than the limit.", "Flatten the card."))
    if problems:
        raise FileError(problems)
    return data


def read_card(data: object, *, strict: bool = False, any_binding: bool = False) -> Card:
    """The card in `data`, or a `CardError`.

    `strict` also refuses keys that no version of A2A has, for cards typed by hand. `any_binding` is for a
    caller that speaks JSON-RPC and A2A 0.3 too: it accepts those, and does not warn of them.
    """
    if not isinstance(data, dict):
        raise CardError([Fault((), "A card must be an object.", "Give it `description` and `skills`.")])
    faults: list[Fault] = []
    notes: list[str] = []
    card = Fields(data, faults)
    if strict:
        card.allow_only(_CARD_KEYS)
    description = card.text("description")
    if not description:
        card.refuse("description", "The card has no description.", "Add one: the model routes by it.")
    if not card.text("version"):
        notes.append("The card has no version; 0.0.0 is used.")
    skills = [_skill(each, index, notes, strict) for index, each in enumerate(card.objects("skills"), 1)]
    if not skills:
        notes.append("The card has no skills; one is made from its description, since CES needs one.")
        skills = [Skill(id="general", name="general", description=description, tags=("general",))]
    capabilities = card.object("capabilities")
    interface, *alternatives = usable_interfaces(card, notes, any_binding)
    warnings = [] if any_binding and interface.is_legacy else version_warnings(interface)
    warnings += [
        f"Its card requires the extension {each.text('uri')}, which CES is not known to send."
        for each in capabilities.objects("extensions")
        if each.flag("required")
    ]
    input_modes = card.texts("defaultInputModes")
    taken = [skill.input_modes or input_modes for skill in skills]
    if all(modes and not any(map(_TEXT.match, modes)) for modes in taken):
        listed = ", ".join(dict.fromkeys(mode for modes in taken for mode in modes))
        warnings.append(f"Its card accepts only {listed}, but only text is sent to it.")
    result = Card(
        name=card.text("name"),
        description=description,
        version=card.text("version") or "0.0.0",
        skills=tuple(skills),
        interface=interface,
        alternatives=tuple(alternatives),
        streaming=capabilities.flag("streaming"),
        input_modes=input_modes,
        output_modes=card.texts("defaultOutputModes"),
        notes=tuple(dict.fromkeys(notes)),
        warnings=tuple(warnings),
    )
    if faults:
        raise CardError(faults)
    return result


def _skill(skill: Fields, position: int, notes: list[str], strict: bool) -> Skill:
    if strict:
        skill.allow_only(_SKILL_KEYS)
    name, description = skill.text("name"), skill.text("description")
    if not (skill.text("id") or name or description):
        skill.refuse(None, f"Skill {position} has no id, name or description.", "Describe it, or remove it.")
    skill_id = skill.text("id") or re.sub(r"\W+", "_", name.lower()).strip("_") or f"skill_{position}"
    if missing := [key for key in ("id", "description", "tags") if not skill.texts(key)]:
        notes.append(
            f"The skill `{skill_id}` has no {' or '.join(missing)}; filled in from its other fields."
        )
    return Skill(
        id=skill_id,
        name=name or skill_id,
        description=description or name or skill_id,
        tags=skill.texts("tags") or (skill_id,),
        examples=skill.texts("examples"),
        input_modes=skill.texts("inputModes"),
        output_modes=skill.texts("outputModes"),
    )
