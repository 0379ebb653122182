import json
import random
from pathlib import Path

import pytest
import yaml
from openapi_spec_validator import validate
from ruamel.yaml import YAML

from cxwire.cards.openapi import inputs_of, read_openapi, same_api, upload_text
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
        ("openapi: 3.0.3", "openapi: 3.2.0", 1, "`3.2.0` is not supported"),
        ("in: query", "in: QUERY", 11, "`in` is `QUERY`"),
        (
            "maxItems: 3",
            'maxItems: 3,\n          default: "4"',
            35,
            "`default` is text, where `type` is array",
        ),
        ("type: array", "type: list", 34, "`list` is not a type"),
        ("operationId: get_loan", "operationID: get_loan", 15, "operationID"),
        ("operationId: get_loan", "operationId: forgive_loan", 10, "the same operation id"),
        ("maxItems: 3", "maxItems: many", 34, "maxItems"),
        ("name: id,", "name: number,", 6, "no parameter for `{id}`"),
        ("#/paths/~1loans~1{id}/delete/parameters/0", "#/info", 18, "no parameter"),
        ("paths:\n", "paths:\n  //elsewhere.test/a: {get: {}}\n", 6, "lead away"),
        ("summary: Finds a loan.", "summary: a\n      summary: b", 17, "duplicate"),
    ],
)
def test_a_fault_has_its_line_cause_and_fix(old, new, line, cause):
    with pytest.raises(FileError, match=cause) as refusal:
        upload_text(read(LOANS.replace(old, new)), URL)
    problem = refusal.value.problems[0]
    assert (problem.location.line, bool(problem.fix)) == (line, True)


def test_a_circle_of_references_is_refused():
    with pytest.raises(FileError, match=r":30: .*leads back to itself"):
        upload_text(
            read(LOANS.replace("Pardon: {type: object}", 'Pardon: {$ref: "#/components/schemas/Pardon"}')),
            URL,
        )


def test_only_what_is_uploaded_is_judged():
    flawed = read(
        LOANS.replace("Pardon: {type: object}", "Pardon: {type: pardon, items: {$ref: other.yaml}}")
    )
    assert "get_loan" in upload_text(flawed, URL, ["get_loan"])
    with pytest.raises(FileError, match="leave that operation out"):
        upload_text(flawed, URL)


def test_an_operation_without_an_id_gets_one_that_stays():
    unnamed = LOANS.replace("      operationId: get_loan\n", "")
    assert list(read(unnamed).operations) == ["forgive_loan", "get_loans_by_id"]
    assert same_api(
        upload_text(read(unnamed), URL),
        upload_text(read(unnamed), URL).replace("      operationId: get_loans_by_id\n", ""),
    )
    alike = read(unnamed.replace("paths:\n", "paths:\n  /a-b: {get: {}}\n  /a/b: {get: {}}\n"))
    assert len(alike.operations) == 4 and "get_loans_by_id" in alike.operations


def test_a_large_document_is_read_and_only_a_large_upload_is_refused():
    paths = {f"/a{n}": {"get": {"description": "Words. " * 200}} for n in range(2500)}
    document = read(json.dumps({"openapi": "3.0.3", "paths": paths}), "large.json")
    assert len(upload_text(document, URL, ["get_a7"])) < 2000
    with pytest.raises(FileError, match=r"3.\d MiB; a toolset may have 2"):
        upload_text(document, URL)


TEXTS = [
    "no",
    "1.10",
    "007",
    "1e3",
    "null",
    "",
    " a ",
    "a: b # c",
    "\x80\x85\x9f\u2028",
    "\U0001f4da",
    "^\\p{L}+$",
    "<<",
    "2026-01-31",
    "0x1F",
    "1_000",
    "12:30",
]
NUMBERS = [0, -3, 2**63, 19.9, 1e100, -1.5e-7, 1e16]


def draw_schema(rng, depth):
    kind = rng.choice(["string", "number", "ref", *["object", "array"] * bool(depth)])
    if kind == "ref":
        return {"$ref": f"#/components/schemas/S{rng.randrange(4)}"}
    if kind == "string":
        return {
            "type": kind,
            "enum": rng.sample(TEXTS, 3),
            "pattern": rng.choice(TEXTS),
            "default": rng.choice(TEXTS),
        }
    if kind == "number":
        return {"type": kind, "maximum": rng.choice(NUMBERS), "default": rng.choice(NUMBERS)}
    if kind == "array":
        return {"type": kind, "items": draw_schema(rng, depth - 1)}
    names = rng.sample([*TEXTS[:4], "servers", "security", "default", "type"], 3)
    return {
        "type": kind,
        "required": names[:1],
        "properties": {name: draw_schema(rng, depth - 1) for name in names},
    }


def draw_document(rng):
    def operation(name):
        parameter = {"name": rng.choice(TEXTS[:4]), "in": "query", "schema": draw_schema(rng, 1)}
        content = {"content": {"application/json": {"schema": draw_schema(rng, 2)}}}
        return {
            "operationId": name,
            "description": rng.choice(TEXTS),
            "parameters": [parameter, {"$ref": "#/components/parameters/shared"}],
            "requestBody": content,
            "responses": {"200": {"description": "Fine.", **content}},
        }

    schemas = {f"S{n}": {"type": "object", "properties": {"a": draw_schema(rng, 2)}} for n in range(4)}
    shared = {"name": "X-Shared", "in": "header", "schema": draw_schema(rng, 0)}
    return {
        "openapi": rng.choice(["3.0.3", "3.1.0"]),
        "info": {"title": "Drawn", "version": "1.10"},
        "paths": {f"/p{n}": {each: operation(f"{each}{n}") for each in ("post", "put")} for n in range(3)},
        "components": {"schemas": schemas, "parameters": {"shared": shared}},
    }


def meaning(document, value, depth=4):
    """With each reference written out, to some depth."""
    if isinstance(value, list):
        return [meaning(document, each, depth) for each in value]
    if isinstance(value, dict) and "$ref" in value:
        _, _, section, name = value["$ref"].split("/")
        return depth and meaning(document, document["components"][section][name], depth - 1)
    return (
        {key: meaning(document, each, depth) for key, each in value.items()}
        if isinstance(value, dict)
        else value
    )


@pytest.mark.parametrize("seed", range(25))
def test_each_operation_means_the_same_after_upload(seed):
    rng = random.Random(seed)
    drawn = draw_document(rng)
    listed = {
        each["operationId"]: (path, method)
        for path, item in drawn["paths"].items()
        for method, each in item.items()
    }
    kept = rng.sample(sorted(listed), 3)
    saved = {"a.json": json.dumps(drawn, ensure_ascii=bool(seed % 2)), "a.yaml": yaml.safe_dump(drawn)}
    for name, text in saved.items():
        for load in (yaml.safe_load, YAML(typ="safe", pure=True).load):
            upload = load(upload_text(read(text, name), URL, kept))
            assert sum(map(len, upload["paths"].values())) == len(kept)
            for path, method in map(listed.get, kept):
                assert meaning(upload, upload["paths"][path][method]) == meaning(
                    drawn, drawn["paths"][path][method]
                )


@pytest.mark.parametrize("seed", range(8))
def test_no_value_in_any_place_gives_a_traceback(seed):
    rng, refused = random.Random(seed), 0
    for _ in range(60):
        holder = drawn = draw_document(rng)
        while (
            isinstance(
                inner := holder[
                    key := rng.choice([*holder] if isinstance(holder, dict) else range(len(holder)))
                ],
                dict | list,
            )
            and inner
            and rng.random() < 0.85
        ):
            holder = inner
        holder[key] = rng.choice(
            [None, 7, True, "text", [], [None], [[1]], {}, {"$ref": 5}, {"$ref": "#/paths"}]
        )
        try:
            document = read(json.dumps(drawn), "a.json")
            inputs_of(document)
            upload_text(document, URL, None, {"X-Shared": "city"})
        except InputError:
            refused += 1
    assert 0 < refused < 60


def test_yaml_may_hold_the_characters_that_json_may():
    text = upload_text(read(LOANS.replace("Finds a loan.", "Finds \x80\x85 one.")), URL)
    assert yaml.safe_load(text)["paths"]["/loans/{id}"]["get"]["summary"] == "Finds \x80\x85 one."
