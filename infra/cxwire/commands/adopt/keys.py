"""Keys and file names made from an app's own words, which may be anything."""

import re
import unicodedata
from collections.abc import Collection
from itertools import count

from cxwire.text import masked


def slug(text: str, otherwise: str) -> str:
    latin = unicodedata.normalize("NFKD", masked(text, mask="")).encode("ascii", "ignore").decode()
    words = re.findall(r"[\w-]+", re.sub(r"^[^A-Za-z]+", "", latin), re.ASCII)
    return "_".join(words)[:40].lower().strip("_-") or otherwise


def unused(wanted: str, taken: Collection[str]) -> str:
    """Case does not count, since keys name files."""
    folded = {each.lower() for each in taken}
    names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
    return next(name for name in names if name.lower() not in folded)
