"""After a change that is meant to alter a recording, run with CXWIRE_RECORD=1, and read git's difference."""

import os
from pathlib import Path


def assert_recorded(name, text):
    path = Path(__file__).parent / name
    if os.environ.get("CXWIRE_RECORD"):
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    assert text == path.read_text(encoding="utf-8")
