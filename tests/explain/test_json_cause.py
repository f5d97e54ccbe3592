import json
import random

import jsonschema
import pytest

import maskwright as mw
from maskwright.explain import explain_text

PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 5},
        "age": {"type": "integer", "minimum": 0, "maximum": 130},
        "role": {"enum": ["admin", "user"]},
        "zip": {"type": "string", "pattern": "^[0-9]{5}$"},
        "born": {"type": "string", "format": "date"},
        "tags": {
            "type": "array",
            "items": {"type": "string"},
            "minItems": 1,
            "maxItems": 2,
            "uniqueItems": True,
        },
        "home": {"$ref": "#/$defs/home"},
        "a/b": {"anyOf": [{"type": "number", "exclusiveMinimum": 1}, {"type": "null"}]},
    },
    "required": ["name"],
    "additionalProperties": False,
    "$defs": {"home": {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}},
}
ANN = '{"name": "Ann", '


def violation(schema, text, **options):
    found = explain_text(mw.Grammar.from_json_schema(schema, **options), text)
    assert found is not None
    return found


def test_a_tag_that_came_first_is_not_blamed():
    reply = {
        "properties": {"text": {"type": "string"}, "type": {"const": "reply"}},
        "required": ["text", "type"],
    }
    give_up = {"properties": {"type": {"const": "give_up"}}, "required": ["type"]}
    assert violation({"anyOf": [reply, give_up]}, '{"type": "reply", "text": 5}').instance_path == "/text"


def test_a_bound_reads_as_a_sentence():
    found = violation(PERSON, ANN + '"age": 200}')
    assert found.message == "`/age`: 200 exceeds `maximum` 130"
    assert (found.offset, found.byte, found.text_before) == (25, ord("0"), ANN + '"age": 20')


@pytest.mark.parametrize(
    ("text", "path", "pointer", "keyword", "words"),
    [
        ("{}", "", "", "required", '"name" is missing'),
        ('{"age": 3}', "", "", "required", '"name" is missing before "age"'),
        ("[1]", "", "", "type", "found an array"),
        ('{"name": 5}', "/name", "/properties/name", "type", "5 is a number"),
        ('{"name": "A"}', "/name", "/properties/name", "minLength", "shorter"),
        ('{"name": "Ännchen"}', "/name", "/properties/name", "maxLength", '"Ännchen" is longer'),
        (ANN + '"age": -1}', "/age", "/properties/age", "minimum", "-1 is below"),
        (ANN + '"age": 1.5}', "/age", "/properties/age", "type", "not a whole number"),
        (ANN + '"role": "root"}', "/role", "/properties/role", "enum", '"admin" or "user"'),
        (ANN + '"role": "adm"}', "/role", "/properties/role", "enum", '"adm" is not'),
        (ANN + '"zip": "12a45"}', "/zip", "/properties/zip", "pattern", "^[0-9]{5}$"),
        (ANN + '"zip": "12"}', "/zip", "/properties/zip", "pattern", '"12" does not'),
        (ANN + '"born": "2023-02-29"}', "/born", "/properties/born", "format", "date"),
        (ANN + '"tags": []}', "/tags", "/properties/tags", "minItems", "fewer"),
        (ANN + '"tags": ["a", "b", "c"]}', "/tags", "/properties/tags", "maxItems", "more items"),
        (ANN + '"tags": ["a", "a"]}', "/tags", "/properties/tags", "uniqueItems", "repeats item 0"),
        (ANN + '"tags": ["a", 1]}', "/tags/1", "/properties/tags/items", "type", "string"),
        (ANN + '"home": {}}', "/home", "/$defs/home", "required", '"city"'),
        (ANN + '"a/b": 1}', "/a~1b", "/properties/a~1b/anyOf/0", "exclusiveMinimum", "not above"),
        (ANN + '"a/b": "x"}', "/a~1b", "/properties/a~1b", "anyOf", "number or null"),
        (ANN + '"agee": 1}', "", "", "additionalProperties", 'did you mean "age"'),
        (ANN + '"a/b": null, "x": 1}', "", "", "additionalProperties", '"x" is not allowed'),
        (ANN + '"zip": "12345", "age": 1}', "", "", "properties", '"age" must come before "zip"'),
        (ANN + '"name": "Bob"}', "", None, None, 'duplicate key "name"'),
        (ANN + '"home": {"city": "", "x": 1, "\\u0078": 2}}', "/home", None, None, 'duplicate key "x"'),
        (ANN + " " * 64, "", None, None, "more than 64 bytes of whitespace"),
        (ANN + "}", "", None, None, "no comma before"),
        (ANN + "age: 1}", "", None, None, "a key in double quotes"),
        (ANN + '"age" 1}', "", None, None, "':'"),
        (ANN + '"age": 01}', "/age", None, None, "leading zero"),
        ('{"name": "A\nb"}', "/name", None, None, "control character"),
        ('{"name": "A\\qb"}', "/name", None, None, "not a JSON escape"),
        ('{"name": "Ann"} x', "", None, None, ""),
    ],
)
def test_names_the_value_and_the_keyword(text, path, pointer, keyword, words):
    found = violation(PERSON, text, property_order="declared")
    assert (found.instance_path, found.schema_pointer, found.keyword) == (path, pointer, keyword), (
        found.message
    )
    assert words in found.message


@pytest.mark.parametrize(
    ("more", "text", "words"),
    [
        ({"required": ["a", "c"]}, '{"b": 1, "c": 1', '"a" is missing before "c"; required keys follow'),
        ({"required": ["a", "c"]}, '{"a": 1, "b": 1}', '"c" is missing'),
        ({"propertyOrdering": ["c", "a"]}, '{"a": 1, "c": 1}', '"c" must come before "a"; keys follow'),
    ],
)
def test_names_the_rule_of_the_default_order(more, text, words):
    schema = {"properties": {"a": {}, "b": {}, "c": {}}, "additionalProperties": False, **more}
    assert words in violation(schema, text).message


def pet(kind, **properties):
    return {"type": "object", "properties": {"kind": {"const": kind}, **properties}, "required": ["kind"]}


PETS = {"oneOf": [pet("cat", lives={"maximum": 9}), pet("dog", lives={"maximum": 1})]}
DRAFT_4 = "http://json-schema.org/draft-04/schema#"


@pytest.mark.parametrize(
    ("schema", "text", "pointer", "keyword"),
    [
        (PETS, '{"kind": "dog", "lives": 12}', "/oneOf/1/properties/lives", "maximum"),
        (PETS, '{"kind": "cow"}', "", "oneOf"),
        ({"oneOf": [{"type": "integer"}, {"type": "integer", "minimum": 5}]}, "7", "", "oneOf"),
        ({"allOf": [{"type": "string"}, {"maxLength": 1}]}, '"ab"', "/allOf/1", "maxLength"),
        ({"type": "string", "not": {"const": "no"}}, '"no"', "", "not"),
        ({"if": {"required": ["a"]}, "then": {"required": ["b"]}}, '{"a": 1}', "/then", "required"),
        ({"items": {"type": "integer", "multipleOf": 5}}, "[5, 12]", "/items", "multipleOf"),
        ({"prefixItems": [{}], "items": False}, "[1, 2]", "", "items"),
        ({"contains": {"const": 1}}, "[2]", "", "contains"),
        ({"dependentRequired": {"a": ["b"]}}, '{"a": 1}', "", "dependentRequired"),
        ({"properties": {"a": {"type": "array", "enum": [1]}}}, '{"a": 1}', "", "properties"),
        ({"maxProperties": 1}, '{"a": 1, "b": 2}', "", "maxProperties"),
        ({"minProperties": 2}, '{"a": 1}', "", "minProperties"),
        ({"propertyNames": {"maxLength": 1}}, '{"ab": 1}', "", "propertyNames"),
        ({"patternProperties": {"^x": {"type": "null"}}}, '{"xy": 1}', "/patternProperties/^x", "type"),
        ({"additionalProperties": {"type": "null"}}, '{"a": 1}', "/additionalProperties", "type"),
        ({"properties": {"a": {}}, "unevaluatedProperties": False}, '{"b": 1}', "", "unevaluatedProperties"),
        ({"const": {"a": [1, 2]}}, '{"a": [1, 3]}', "", "const"),
        ({"$schema": DRAFT_4, "items": {"maximum": 3, "exclusiveMaximum": True}}, "[3]", "/items", "maximum"),
        ({"type": "integer", "minimum": 100}, "5", "", "minimum"),
    ],
)
def test_looks_through_applicators(schema, text, pointer, keyword):
    found = violation(schema, text)
    assert (found.schema_pointer, found.keyword) == (pointer, keyword), found.message


@pytest.mark.parametrize(
    ("schema", "text", "options", "words"),
    [
        (True, "[1, 2]", {"whitespace": "compact"}, "whitespace='compact' does not allow"),
        (True, "[1]", {"whitespace": 2}, "whitespace=2 asks for"),
        (True, '"abcd"', {"max_string_length": 3}, "max_string_length=3"),
        (True, "[1234]", {"max_digits": 3}, "max_digits=3"),
        (True, "[1, 2]", {"max_items": 1}, "max_items=1"),
        ({"properties": {"a": {}}}, '{"b": 1}', {"extra_keys": False}, "extra_keys=False"),
        (True, '"\\udc00x"', {}, "surrogate"),
        (True, "[tru]", {}, "only true starts like it"),
    ],
)
def test_names_an_option_or_a_rule_of_json(schema, text, options, words):
    assert words in violation(schema, text, **options).message


@pytest.mark.parametrize(
    ("text", "path", "words"),
    [
        ("", "", "a value is missing"),
        ("{", "", '"name" is missing'),
        ('{"name": "An', "/name", "string is not closed"),
        ('{"name": "Ann"', "", "object is not closed"),
        (ANN + '"age": 4', "", "object is not closed"),
        (ANN + '"home": {', "/home", '"city" is missing'),
    ],
)
def test_unfinished_text(text, path, words):
    found = violation(PERSON, text)
    assert (found.reason, found.instance_path) == ("incomplete", path)
    assert words in found.message


def test_a_deep_document_still_has_its_path():
    found = violation({"type": "array", "items": {"$ref": "#"}}, "[" * 5000 + "1")
    assert found.instance_path == "/0" * 5000
    assert len(found.message) < 300


def test_blames_what_a_validator_blames():
    rng = random.Random(5)
    good = {"name": "Ann", "age": 3, "role": "user", "zip": "12345", "tags": ["a"], "home": {"city": "X"}}
    others = [
        None,
        True,
        -4,
        131,
        2.5,
        "",
        "a",
        "toolong",
        [],
        ["a", "a"],
        [1],
        ["a", "b", "c"],
        {},
        {"city": 1},
    ]
    validator = jsonschema.Draft202012Validator(PERSON)
    checked = 0
    for _ in range(150):
        data = good | {rng.choice(list(good)): rng.choice(others)}
        blamed = {("".join(f"/{step}" for step in e.path), e.validator) for e in validator.iter_errors(data)}
        if blamed:
            found = violation(PERSON, json.dumps(data))
            assert (found.instance_path, found.keyword) in blamed, found.message
            checked += 1
    assert checked > 100


def test_any_damage_to_a_document_is_explained():
    rng = random.Random(6)
    grammar = mw.Grammar.from_json_schema(PERSON)
    text = (ANN + '"age": 31, "tags": ["é", "\\n"], "home": {"city": "X", "k": [true, -1.5e3, {}]}}').encode()
    for _ in range(600):
        at = rng.randrange(len(text))
        damaged = text[:at] + bytes([rng.choice(b'{}[],:"\\ 0e-.tx\xff\xc3')]) + text[at + rng.randrange(2) :]
        damaged = damaged[: rng.choice([None, at, at + 1])]
        found = explain_text(grammar, damaged)
        assert (found is None) == grammar.matches(damaged)
        assert found is None or (found.message and found.offset >= min(at, len(damaged)) and str(found))


def test_a_branch_that_allows_nothing_is_not_blamed():
    schema = {"items": {"anyOf": [{"not": {}}, {"type": "number", "exclusiveMinimum": 0}]}}
    assert explain_text(mw.Grammar.from_json_schema(schema), "[0]").keyword == "exclusiveMinimum"
