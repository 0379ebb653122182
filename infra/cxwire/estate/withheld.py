"""Kinds of text that often hold a key, and how much of each a snapshot keeps. Twice is the same as once."""

import json
import re
from typing import Annotated

from pydantic import AfterValidator

from cxwire.estate.outline import outline

WITHHELD = "(withheld)"


def bare_url(url: str) -> str:
    """The URL without its user, password, query and fragment."""
    return re.sub(r"(?<=//)[^/]*@", "", re.split(r"[?#]", url)[0])


def _variable_only(value: str) -> str:
    return value if re.fullmatch(r"\$context\.variables\.[\w.-]+", value) else "$context.variables.withheld"


def _references_only(instruction: str) -> str:
    return "\n".join(dict.fromkeys(re.findall(r"\{@(?:TOOL|AGENT):[^{}\n]*\}", instruction)))


def _marks_only(labels: dict[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key == "managed-by" or key.startswith("cxwire")}


Url = Annotated[str, AfterValidator(bare_url)]
Code = Annotated[str, AfterValidator(lambda _: f"# {WITHHELD}")]
FromVariable = Annotated[str, AfterValidator(_variable_only)]
Instruction = Annotated[str, AfterValidator(_references_only)]
Labels = Annotated[dict[str, str], AfterValidator(_marks_only)]
OpenApiText = Annotated[str, AfterValidator(lambda text: json.dumps(outline(text, bare_url)))]
