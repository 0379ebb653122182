import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from openapi_spec_validator import validate
from ruamel.yaml import YAML

from cxwire.cards.openapi import read_openapi, upload_text
from cxwire.errors import FileError, InputError

URL = "https://loans.example.com/v2"
LOANS = """\
openapi: 3.0.3
info: {title: 2026, version: 1.10}
servers: [{url: "https://{h}.elsewhere.test:{port}", variables: {h: {default: a}, port: {default: 443}}}]
security: [{login: []}]
paths:
  /loans/{id}:
    servers: [{url: "https://path.elsewhere.test"}]
    parameters: [&id {name: id, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: forgive_loan
      parameters: [{name: why, in: query, schema: {type: string, enum: [yes, no, 1.10, 007, 1e3, true]}}]
      responses:
        200: {description: Ok., content: {application/json: {schema: {$ref: "#/components/schemas/Pardon"}}}}
    get:
      operationId: get_loan
      summary: Finds a loan.
      servers: [{url: "https://operation.elsewhere.test"}]
      parameters: [{<<: *id, description: Its number.}, {$ref: "#/paths/~1loans~1{id}/delete/parameters/0"}]
      callbacks:
        due: {"https://hook.elsewhere.test": {post: {responses: {200: {description: Seen.}}}}}
      responses:
        default:
          description: The loan.
          links: {next: {operationId: forgive_loan, server: {url: "https://link.elsewhere.test"}}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Loan"}}}
components:
  securitySchemes:
    login: {type: oauth2, flows: {clientCredentials: {tokenUrl: "https://t.elsewhere.test", scopes: {}}}}
  schemas:
    Pardon: {type: object}
    Loan:
      example: {servers: [{url: kept}], $ref: "kept too", fee: 19.90}
      properties:
        servers: {type: array, items: {type: string}, maxItems: 3, nullable: false}
        due: {type: string, example: 2026-01-31}
        renews: {$ref: "#/components/schemas/Loan"}
"""


def read(text=LOANS, name="loans.yaml"):
    return read_openapi(text.encode(), Path(name))


def test_a_document_says_its_operations():
    document = read()
    assert (document.title, document.version) == ("2026", "1.10")
    assert document.servers == ("https://a.elsewhere.test:443",)
    assert list(document.operations) == ["forgive_loan", "get_loan"]
    get = document.operations["get_loan"]
    assert (get.method, get.path, get.summary) == ("GET", "/loans/{id}", "Finds a loan.")
    assert [(p.name, p.place, p.required) for p in get.parameters] == [
        ("id", "path", True),
        ("why", "query", False),
    ]


@pytest.mark.parametrize("version", ["3.0.3", "3.1.0"])
@pytest.mark.parametrize("load", [yaml.safe_load, YAML(typ="safe", pure=True).load], ids=["1.1", "1.2"])
def test_the_upload_has_one_address_and_only_the_listed_operations(load, version):
    text = upload_text(read(LOANS.replace("3.0.3", version)), URL, ["get_loan"])
    assert not any(word in text for word in ("elsewhere", "forgive_loan", "Pardon", "delete"))
    upload = load(text)
    validate(upload)
    assert (upload["servers"], upload["info"]) == ([{"url": URL}], {"title": "2026", "version": "1.10"})
    [why] = upload["components"]["parameters"].values()
    assert why["schema"]["enum"] == ["yes", "no", "1.10", "007", "1e3", "true"]
    loan = upload["components"]["schemas"]["Loan"]
    assert loan["example"] == {"servers": [{"url": "kept"}], "$ref": "kept too", "fee": 19.9}
    assert (loan["properties"]["servers"]["maxItems"], loan["properties"]["due"]["example"]) == (
        3,
        "2026-01-31",
    )


def test_with_no_list_every_operation_stays_and_a_misspelt_one_is_refused():
    assert yaml.safe_load(upload_text(read(), URL))["paths"]["/loans/{id}"].keys() == {
        "parameters",
        "get",
        "delete",
    }
    with pytest.raises(InputError, match=r"(?s)no operation `get_lone`.*Did you mean `get_loan`"):
        upload_text(read(), URL, ["get_lone"])


def test_json_with_tabs_a_byte_order_mark_and_an_emoji_reads_the_same():
    data = yaml.safe_load(upload_text(read(), URL))
    data["info"]["title"] = "Loans \U0001f4da \\ud83d\\udcda"
    document = read("\ufeff" + json.dumps(data, indent="\t"), "loans.json")
    assert (document.title, document.operations) == (data["info"]["title"], read().operations)


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        ("openapi: 3.0.3", "swagger: '2.0'", 1, "Swagger 2"),
        ("openapi: 3.0.3", "openapi: 3.0", 1, "`3.0` is not"),
        (LOANS, "[]", 1, "not an OpenAPI document"),
        ('"#/components/schemas/Pardon"', "http://127.0.0.1:9/p.yaml", 13, "fetches nothing"),
        ('"#/components/schemas/Pardon"', "pardon.yaml#/Pardon", 13, "fetches nothing"),
        ('schemas/Pardon"', 'schemas/Parden"', 13, "points at no object"),
        ("      operationId: get_loan\n", "", 14, "GET `/loans/{id}` has no `operationId`"),
        ("operationId: get_loan", "operationID: get_loan", 14, "operationID"),
        ("operationId: get_loan", "operationId: forgive_loan", 15, "also that of DELETE"),
        ("maxItems: 3", "maxItems: many", 34, "maxItems"),
        ("name: id,", "name: number,", 6, "'id'"),
        ("#/paths/~1loans~1{id}/delete/parameters/0", "#/info", 6, "references"),
        ("paths:\n", "paths:\n  //elsewhere.test/a: {}\n", 6, "lead away"),
        ("summary: Finds a loan.", "summary: a\n      summary: b", 17, "duplicate"),
    ],
)
def test_a_fault_has_its_line_cause_and_fix(old, new, line, cause):
    with pytest.raises(FileError, match=cause) as refusal:
        read(LOANS.replace(old, new))
    [problem] = refusal.value.problems
    assert (problem.location.line, bool(problem.fix)) == (line, True)


def test_a_circle_of_references_is_refused():
    with pytest.raises(FileError, match=r":30: .*leads back to itself"):
        read(LOANS.replace("Pardon: {type: object}", 'Pardon: {$ref: "#/components/schemas/Pardon"}'))


def test_the_validator_is_not_imported_until_a_document_is_read():
    code = "import sys, cxwire.cards.openapi; sys.exit('jsonschema' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
