import json
from itertools import product

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import check, check_values, dumps, language, oracle, refusal


@pytest.mark.parametrize(
    "schema",
    [
        {"prefixItems": [{"const": 1}, {"maximum": 2}], "items": {"const": 3}, "minItems": 1, "maxItems": 4},
        {"contains": {"const": 1}, "minContains": 2, "maxContains": 3},
        {
            "allOf": [{"contains": {"maximum": 2}}, {"contains": {"minimum": 2}, "maxContains": 1}],
            "minItems": 3,
        },
        {"not": {"prefixItems": [{"const": 1}], "items": {"minimum": 2}}},
        {"items": {"enum": [1, 2, 3]}, "uniqueItems": True, "contains": {"const": 2}},
        {"prefixItems": [{"enum": [1, 2]}], "items": {"minimum": 2, "enum": [1, 2, 3]}, "uniqueItems": True},
        {"items": {"type": "integer"}, "uniqueItems": True, "minItems": 2},
    ],
)
def test_every_short_array(schema):
    matches, is_valid = language(schema), oracle(schema)
    texts = [dumps(items) for length in range(6) for items in product([1, 2, 3], repeat=length)]
    assert list(filter(matches, texts)) == list(filter(is_valid, texts))


def test_unique_scalars_are_compared_as_values():
    accept = ['[1, 2.5, "1", true, null]', "[1.0, 2, 2.50, 1e-5, 15e3]", r'["a", "\u0062"]']
    reject = ["[1, 1.0]", "[0, -0]", "[0.5, 0.50]", "[10, 1e1]", r'["a", "\u0061"]', "[null, null]"]
    check({"uniqueItems": True}, accept, reject)


def test_unique_containers_are_compared_as_values():
    first, second = ({"type": "object", "properties": dict.fromkeys(names, True)} for names in ("ab", "ba"))
    schema = {"items": {"anyOf": [first, second]}, "uniqueItems": True}
    accept = ['[{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": [1], "x": "y"}]', '[{"b":1,"a":1.50}]']
    others = ['{"a": 1, "b": "x"}', '{"b": "x", "a": 1}', '{"a":1,"b":"x"}', r'{"a": 1, "b": "\u0078"}']
    check(schema, accept, [f'[{{"a": 1, "b": "x"}}, {other}]' for other in others])


STRINGS, INTEGERS = {"type": "string"}, {"type": "integer"}
LONG = {"type": "string", "minLength": 2}


@pytest.mark.parametrize(
    ("schema", "is_exact"),
    [
        ({"items": STRINGS, "contains": {"const": "a"}}, True),
        ({"contains": LONG, "minContains": 2}, True),
        ({"contains": INTEGERS, "maxContains": 1, "minItems": 3}, True),
        ({"allOf": [{"contains": {"const": "a"}}, {"contains": {"type": "object"}}], "maxItems": 3}, True),
        ({"prefixItems": [INTEGERS], "items": STRINGS}, True),
        ({"prefixItems": [{"enum": ["a", 1]}, INTEGERS], "minItems": 2}, False),
        ({"prefixItems": [{"const": "a"}], "items": STRINGS, "contains": LONG}, True),
        ({"prefixItems": [STRINGS, STRINGS, INTEGERS], "items": False}, True),
        ({"prefixItems": [LONG], "items": STRINGS}, False),
        ({"allOf": [{"contains": STRINGS, "maxContains": 2}, {"contains": LONG}]}, False),
    ],
)
def test_unique_beside_contains_and_tuples(schema, is_exact):
    schema = {"type": "array", "uniqueItems": True, **schema}
    matches, is_valid = language(schema), oracle(schema)
    values = ["a", "bb", "cc", 1, 2, {"k": 1}]
    texts = [dumps(items) for length in range(5) for items in product(values, repeat=length)]
    accepted, valid = set(filter(matches, texts)), set(filter(is_valid, texts))
    assert accepted == valid if is_exact else set() < accepted <= valid


@pytest.mark.parametrize("spacing", [{"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}, {}])
def test_unique_objects_may_be_spaced(spacing):
    tags = {"type": "array", "items": {"enum": ["x", "y"]}, "uniqueItems": True}
    schema = {"items": {"properties": {"name": STRINGS, "id": INTEGERS, "tags": tags}}, "uniqueItems": True}
    first, second = {"name": "a b", "id": 1, "tags": ["y", "x"]}, {"name": "ab", "id": 1, "tags": ["y", "x"]}
    accept = [json.dumps([first, second], sort_keys=sort, **spacing) for sort in (False, True)]
    reject = [f"[{dumps(first)}, {json.dumps(first, sort_keys=sort, **spacing)}]" for sort in (False, True)]
    check(schema, accept, [*reject, dumps([second, first | {"tags": ["x", "x"]}])])


def test_spacing_makes_no_new_item_where_values_run_out(byte_vocab):
    item = {"type": "object", "properties": {"on": {"type": "boolean"}}, "additionalProperties": False}
    schema = {"type": "array", "items": item, "uniqueItems": True, "minItems": 3}
    assert "no" in str(refusal(schema | {"minItems": 4}))
    matcher = mw.Matcher(mw.Grammar.from_json_schema(schema), byte_vocab)
    assert matcher.accept_bytes(b'[{ }, {"on" :true}, { "on": ')
    assert matcher.validate(list(b"true")) == 0
    assert matcher.accept_bytes(b"false }")
    assert matcher.validate(list(b",")) == 0


def test_max_items_gives_way_to_the_schema():
    check_values({}, [[1, [2, 3]]], [[1, 2, 3], [[1, 2, 3]]], max_items=2)
    check_values({"minItems": 3}, [[1, 2, 3]], [[1, 2, 3, 4]], max_items=2)
