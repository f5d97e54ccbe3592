import warnings

import pytest

import maskwright as mw

TOO_SHORT = {"type": "string", "format": "date", "maxLength": 6}
CHAIN = {"type": "object", "properties": {"next": {"$ref": "#/properties/days"}}, "required": ["next"]}


@pytest.mark.parametrize(
    "days",
    [
        {"type": "array", "items": {"type": "string"}, "enum": ["mon", "tue"]},
        {"type": "integer", "minimum": 5, "maximum": 1},
        {"allOf": [{"type": "string"}, {"type": "integer"}]},
        {"enum": []},
        TOO_SHORT,
        {"type": "object", "properties": {"first": TOO_SHORT}, "required": ["first"]},
        {"type": "array", "items": {"enum": ["a", "b"]}, "uniqueItems": True, "minItems": 3},
        {"type": "object", "properties": {"a": {}}, "additionalProperties": False, "minProperties": 2},
        CHAIN,
    ],
)
def test_an_optional_key_that_no_value_fits_is_named(days):
    with pytest.warns(mw.GrammarWarning, match='#/properties/days: no value fits the optional key "days"'):
        grammar = mw.Grammar.from_json_schema({"properties": {"days": days, "name": {"type": "string"}}})
    assert grammar.matches('{"name": "x"}')


@pytest.mark.parametrize(
    "other",
    [
        {"properties": {"days": {"type": "integer"}}},
        {"properties": {"name": {}}, "additionalProperties": False},
        {"propertyNames": {"maxLength": 2}},
    ],
)
def test_a_key_that_another_part_rules_out_is_named(other):
    with pytest.warns(mw.GrammarWarning, match='optional key "days"'):
        mw.Grammar.from_json_schema({"allOf": [{"properties": {"days": {"type": "string"}}}, other]})


@pytest.mark.parametrize("style", ["hermes", "qwen_xml"])
def test_a_tool_s_argument_is_named(style):
    tool = {"name": "plan", "parameters": {"type": "object", "properties": {"days": TOO_SHORT}}}
    with pytest.warns(mw.GrammarWarning, match='plan.*optional key "days"'):
        mw.Grammar.from_tools([tool], style=style)


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": False, "b": {"not": {}}, "c": {**TOO_SHORT, "maxLength": 10}}},
        {"properties": {"a": {}}, "not": {"required": ["a"]}},
        {"allOf": [{"if": {"properties": {"a": {"const": n}}}, "then": {"required": ["b"]}} for n in (1, 2)]},
    ],
)
def test_a_key_that_is_forbidden_on_purpose_is_not(schema):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        mw.Grammar.from_json_schema(schema)
    assert caught == []
