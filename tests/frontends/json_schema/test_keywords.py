import warnings

import pytest

import maskwright as mw
from maskwright.frontends.json_schema.keywords import likely_meant
from tests.frontends.json_schema.support import (
    DRAFT_4,
    DRAFT_6,
    DRAFT_7,
    DRAFT_2019,
    DRAFT_2020,
    check,
    refusal,
)


@pytest.mark.parametrize(
    ("name", "meant"),
    [
        ("requird", "required"),
        ("requierd", "required"),
        ("propertees", "properties"),
        ("minlength", "minLength"),
        ("max_items", "maxItems"),
        ("additonalProperties", "additionalProperties"),
        ("patterns", "pattern"),
        ("Type", "type"),
        *[(name, None) for name in ("name", "version", "_format", "x-enum", "note", "min", "links")],
    ],
)
def test_likely_meant(name, meant):
    assert likely_meant(name) == meant


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"items": {"requird": ["a"]}}, "#/items: `requird`.*did you mean `required`"),
        ({"$schema": DRAFT_7, "items": {"$ref": "#", "maximum": 1}}, "`maximum` stands beside `\\$ref`"),
        ({"$schema": DRAFT_4, "const": 1}, "`const` is not in draft-04"),
        ({"id": 1, "schema": {"type": "string"}}, "wraps a schema.*#/schema"),
    ],
)
def test_doubtful_schemas_warn(schema, words):
    with pytest.warns(mw.GrammarWarning, match=words):
        mw.Grammar.from_json_schema(schema)


def test_names_of_properties_are_not_doubted():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mw.Grammar.from_json_schema({"properties": {"requird": {"x-vendor": 1}}, "const": {"Type": 1}})
    assert caught == []


@pytest.mark.parametrize(("draft", "applies"), [(DRAFT_4, False), (DRAFT_7, False), (DRAFT_2019, True)])
def test_siblings_of_a_reference(draft, applies):
    schema = {
        "$schema": draft,
        "$ref": "#/definitions/n",
        "maximum": 1,
        "definitions": {"n": {"type": "integer"}},
    }
    check(schema, ["1"] + ["2"] * (not applies), ['"a"'] + ["2"] * applies)


def test_differences_between_drafts():
    check({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, ["1.5"], ["1"])
    check({"$schema": DRAFT_7, "items": [{"const": 1}], "additionalItems": False}, ["[1]"], ["[2]", "[1, 1]"])
    check({"$schema": DRAFT_2020, "prefixItems": [{"const": 1}], "items": False}, ["[1]"], ["[2]", "[1, 1]"])
    check({"$schema": DRAFT_6, "if": True, "then": False}, ["1"], [])
    check({"$schema": DRAFT_4, "type": "number", "not": {"type": "integer"}}, ["1.0", "1.5"], ["1"])
    check({"$schema": DRAFT_6, "type": "number", "not": {"type": "integer"}}, ["1.5"], ["1", "1.0", "1e0"])


def test_nullable_adds_null_to_type_alone():
    check({"type": "string", "nullable": True}, ["null", '"a"'], ["1"])
    check({"type": "string", "nullable": True, "enum": ["a"]}, ['"a"'], ["null"])
    check({"type": "string", "nullable": False}, ['"a"'], ["null"])


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        ("type", "text"),
        ("type", [["string"]]),
        ("required", True),
        ("required", [1]),
        ("properties", ["a"]),
        ("minLength", -1),
        ("maxItems", 1.5),
        ("minimum", "1"),
        ("minimum", True),
        ("multipleOf", 0),
        ("pattern", "(a"),
        ("pattern", r"(a)\1"),
        ("patternProperties", {"(": {}}),
        ("enum", "a"),
        ("anyOf", {}),
        ("uniqueItems", "yes"),
        ("dependentRequired", {"a": "b"}),
        ("$ref", 1),
    ],
)
def test_malformed_keywords_are_refused_or_listed(keyword, value):
    schema = {"properties": {"a/b": {keyword: value}}}
    error = refusal(schema)
    assert (error.pointer, error.keyword) == ("/properties/a~1b", keyword)
    grammar = mw.Grammar.from_json_schema(schema, lenient=True)
    assert [item[:2] for item in grammar.unenforced] == [("/properties/a~1b", keyword)]


def test_older_drafts_are_refused():
    assert refusal({"$schema": "http://json-schema.org/draft-03/schema#"}).keyword == "$schema"
