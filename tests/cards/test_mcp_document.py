import json
from pathlib import Path

import pytest

from cxwire.cards.mcp import read_mcp
from cxwire.errors import FileError

PATH = Path("manuals.json")
SEARCH = {
    "name": "search",
    "inputSchema": {"type": "object", "properties": {"limit": {"type": "integer", "maximum": 20}}},
    "annotations": {"readOnlyHint": True},
}


def test_a_definition_is_kept_whole_with_its_numbers():
    assert read_mcp(json.dumps({"tools": [SEARCH]}).encode(), PATH).tools == {"search": SEARCH}


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (json.dumps(SEARCH), "listed twice"),
        ('"read"', "with a `name`"),
        ('{"name": "read"}', "needs an `inputSchema`"),
        ('{"name": "read", "inputSchema": {}, "description": 3}', "must be text"),
        ('{"name": NaN}', "not valid JSON"),
        ("{name: read}", "not valid JSON"),
    ],
)
def test_a_fault_is_reported_at_its_line(second, cause):
    with pytest.raises(FileError, match=rf"manuals\.json:3: .*{cause}"):
        read_mcp(f'{{"tools": [\n{json.dumps(SEARCH)},\n{second}\n]}}'.encode(), PATH)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "not a list of MCP tools"),
        ('{"tools": []}', "missing or empty"),
        (json.dumps({"tools": [SEARCH], "nextCursor": "2"}), "only one page"),
        ('{"tools": [1e999]}', "too large"),
    ],
)
def test_what_is_no_whole_list_is_refused(text, cause):
    with pytest.raises(FileError, match=cause):
        read_mcp(text.encode(), PATH)
