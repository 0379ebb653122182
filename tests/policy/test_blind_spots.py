"""Which lines of a user's program are reported as not judged."""

import pytest

from cxwire.policy.blind_spots import blind_spots

PREAMBLE = """\
import json
import pulumi
import pulumi_gcp as gcp
from pulumi.runtime.settings import is_dry_run as previewing
from . import helpers
from .json import dumps
PREFIX, maker = "user:", helpers.Maker()
def member(address): return PREFIX + address.lower()
def grant(address): gcp.projects.IAMMember("n", member=address)
def late(address): from helpers import make; make(address)
"""
LINE = PREAMBLE.count("\n") + 1


@pytest.mark.parametrize(
    ("reported", "code"),
    [
        (None, "url.apply(bool)"),
        (None, "url.apply(json.dumps)"),
        (None, "url.apply(member)"),
        (None, "url.apply(lambda text: f'{PREFIX}{text.split()[-1]}', run_with_unknowns=True)"),
        (None, "url.apply(lambda text: json.dumps({'to': maker.name, 'all': [c.upper() for c in text]}))"),
        (".apply()", "url.apply(lambda text: gcp.storage.Bucket(text))"),
        (".apply()", "url.apply(grant)"),
        (".apply()", "url.apply(func=grant)"),
        (".apply()", "url.apply(late)"),
        (".apply()", "url.apply(dumps)"),
        (".apply()", "url.apply(helpers.make)"),
        (".apply()", "url.apply(maker)"),
        (".apply()", "url.apply(lambda text: f'{maker.make(text)}')"),
        (".apply()", "url.apply(lambda text: list(map(maker.make, text)))"),
        (".apply()", "url.apply(lambda text, make=grant: make(text))"),
        (".apply()", "url.apply(lambda text: {'a': grant}[text](text))"),
        (".apply()", "member = grant; url.apply(member)"),
        (".apply()", "format = grant; url.apply(format)"),
        (".apply()", "pulumi.Output.apply(url, grant)"),
        ("is_dry_run()", "pulumi.runtime.is_dry_run()"),
        ("is_dry_run()", "previewing()"),
    ],
)
def test_a_line_is_reported_if_it_may_create_what_an_offline_run_does_not(tmp_path, reported, code):
    (file := tmp_path / "program.py").write_text(PREAMBLE + code)
    expected = [f"{reported} at program.py:{LINE}"] if reported else []
    assert [subject for subject, _ in blind_spots(file, tmp_path)] == expected
