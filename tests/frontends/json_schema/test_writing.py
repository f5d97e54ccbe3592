"""The defaults for writing, and the default order of keys."""

import json
from datetime import datetime, time
from decimal import Decimal
from itertools import permutations

import pydantic
import pytest

import maskwright as mw

ORDER = {
    "properties": {name: {"type": "integer"} for name in ("note", "reason", "customer", "answer")},
    "required": ["reason", "answer"],
}


def writing(schema, **options):
    return mw.Grammar.from_json_schema(schema, for_writing=True, **options)


def orders(grammar):
    every = permutations(ORDER["properties"])
    return {keys for keys in every if grammar.matches(json.dumps(dict.fromkeys(keys, 1)))}


def test_required_keys_keep_their_order_and_optional_ones_stand_anywhere():
    every = set(permutations(ORDER["properties"]))
    reason_first = {keys for keys in every if keys.index("reason") < keys.index("answer")}
    assert orders(mw.Grammar.from_json_schema(ORDER)) == reason_first
    assert orders(mw.Grammar.from_json_schema(ORDER, property_order="any")) == every
    assert orders(mw.Grammar.from_json_schema(ORDER, property_order="declared")) == {
        tuple(ORDER["properties"])
    }


def test_property_ordering_is_honoured_by_default():
    wanted = ("customer", "answer", "note", "reason")
    schema = {**ORDER, "propertyOrdering": [*wanted, "unknown", 7]}
    assert orders(mw.Grammar.from_json_schema(schema)) == {wanted}
    assert orders(mw.Grammar.from_json_schema({"allOf": [schema, {"minProperties": 1}]})) == {wanted}
    assert orders(mw.Grammar.from_json_schema(schema, property_order="declared")) == {
        tuple(ORDER["properties"])
    }


@pytest.mark.parametrize("order", ["required", "declared", "any"])
def test_saving_keeps_the_order_and_the_defaults_for_writing(order):
    grammar = writing(ORDER, property_order=order, extra_keys=True)
    loaded = mw.Grammar.from_bytes(grammar.to_bytes())
    assert loaded.fingerprint == grammar.fingerprint
    assert orders(loaded) == orders(grammar)


@pytest.mark.parametrize(
    ("more", "is_open"),
    [
        ({}, False),
        ({"additionalProperties": True}, True),
        ({"additionalProperties": {"type": "integer"}}, True),
        ({"unevaluatedProperties": True}, True),
        ({"minProperties": 2}, True),
    ],
)
def test_an_object_that_lists_keys_is_closed_unless_the_schema_opens_it(more, is_open):
    schema = {"properties": {"a": {}}, **more}
    assert writing(schema).matches('{"a": 1, "b": 2}') == is_open
    assert mw.Grammar.from_json_schema(schema).matches('{"a": 1, "b": 2}')
    assert writing(schema, extra_keys=True).matches('{"a": 1, "b": 2}')


@pytest.mark.parametrize(
    ("schema", "template"),
    [
        ({"type": "string"}, '"%s"'),
        ({"type": "string", "maxLength": 5}, '"%s"'),
        ({"type": "string", "pattern": "^.$"}, '"%s"'),
        ({"type": "object"}, '{"%s": 1}'),
        ({"type": "object", "not": {"additionalProperties": False}}, '{"%s": 1}'),
        ({"type": "array", "items": {"type": "string"}, "uniqueItems": True}, '["x", "%s"]'),
        (True, '[{"k": ["%s"]}]'),
    ],
)
def test_printable_ascii_may_be_escaped_except_under_a_pattern(schema, template):
    for escape in (r"\u0032", r"\/"):
        assert writing(schema).matches(template % escape) == ("pattern" not in str(schema))
    assert not writing(schema, ascii_escapes=False).matches(template % r"\u0032")
    assert writing(schema, ascii_escapes=True).matches(template % r"\u0032")
    assert mw.Grammar.from_json_schema(schema).matches(template % r"\u0032")
    for written in ("2", r"\u00e9", "é", r"\"", r"\\", r"\u0001", r"\ud83d\ude00"):
        assert writing(schema).matches(template % written)


@pytest.mark.parametrize(
    ("schema", "template"),
    [
        ({"type": "integer"}, "1%s"),
        ({"type": "integer", "minimum": 5}, "1%s"),
        ({"type": "integer", "multipleOf": 5}, "1%s"),
        ({"type": "number"}, "1.%s"),
        ({"type": "number", "minimum": 0, "maximum": 1}, "0.%s"),
        ({"type": "number", "multipleOf": 0.5}, "1.%s"),
        (True, "[-1%s]"),
        ({"format": "date-time"}, '"2025-02-14T10:00:00.%sZ"'),
        ({"format": "duration"}, '"P1%sD"'),
    ],
)
def test_digits_are_capped_only_on_request(schema, template):
    assert writing(schema).matches(template % ("0" * 80))
    assert writing(schema, max_digits=32).matches(template % ("0" * 9))
    assert not writing(schema, max_digits=32).matches(template % ("0" * 40))


@pytest.mark.parametrize("text", ["18446744073709551615", "0.30000000000000004", "6.02e23", "5e-300"])
def test_the_numbers_that_people_write_are_not_cut(text):
    assert writing({"type": "number"}).matches(text)


def test_the_cap_on_digits_does_not_widen_a_negation():
    schema = {"type": "string", "not": {"format": "date-time"}}
    assert not writing(schema, max_digits=32).matches('"2025-02-14T10:00:00.%sZ"' % ("0" * 40))


def test_a_decimal_in_a_string_is_not_cut():
    model = pydantic.create_model("Price", value=(Decimal, ...))
    assert writing(model).matches('{"value": "12.%s"}' % ("3" * 40))


@pytest.mark.parametrize("empty", [{}, None, []])
@pytest.mark.filterwarnings("ignore::maskwright.GrammarWarning")
def test_empty_properties_mean_any_object(empty):
    anything = {"type": "object", "properties": empty}
    assert writing(anything).matches('{"a": 1}')
    assert writing({"items": {"anyOf": [anything, {"type": "null"}]}}).matches('[{"a": {"b": 1}}]')
    assert writing({**anything, "required": ["a"]}).matches('{"b": 1, "a": 1}')
    assert not writing({**anything, "additionalProperties": False}).matches('{"a": 1}')


def test_a_tool_with_empty_properties_takes_no_arguments():
    tool = {"name": "now", "parameters": {"type": "object", "properties": {}}}
    grammar = mw.Grammar.from_tools([tool], for_writing=True)
    call = '<tool_call>\n{"name": "now", "arguments": %s}\n</tool_call>'
    assert grammar.matches(call % "{}")
    assert not grammar.matches(call % '{"zone": "UTC"}')


MOMENTS = [
    "2025-02-14T10:30:00",
    "2025-02-14T10:30:00Z",
    "2025-02-14 10:30",
    "2025-02-14T10:30:00.25+01:00",
    "2025-02-14T10:30-0500",
    "2025-02-14",
    "2025-02-30T10:30:00",
    "10:30",
    "10:30:00.5",
    "10:30:00Z",
    "24:00:00",
]


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("kind", [datetime, pydantic.NaiveDatetime, pydantic.AwareDatetime, time])
def test_a_class_s_times_are_those_that_it_takes(kind, strict):
    model = pydantic.create_model("Event", at=(kind, ...), __config__={"strict": strict})

    def is_taken(text):
        try:
            return bool(model.model_validate_json(text))
        except pydantic.ValidationError:
            return False

    texts = [json.dumps({"at": moment}) for moment in MOMENTS]
    assert list(filter(writing(model).matches, texts)) == list(filter(is_taken, texts)) != []
