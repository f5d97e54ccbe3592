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
    accept = ['[1, 2.5, "1", true, null]', "[1.0, 2.0]", r'["a", "\u0062"]']
    reject = ["[1, 1.0]", "[0, -0]", "[0.5, 0.50]", "[10, 1e1]", r'["a", "\u0061"]', "[null, null]"]
    check({"uniqueItems": True}, accept, reject)


def test_unique_containers_are_compared_as_values():
    first, second = ({"type": "object", "properties": dict.fromkeys(names, True)} for names in ("ab", "ba"))
    schema = {"items": {"anyOf": [first, second]}, "uniqueItems": True}
    accept = ['[{"a": 1, "b": 2}, {"a": 2, "b": 1}, {"a": [1], "x": "y"}]', '[{"b":1,"a":1.50}]']
    others = ['{"a": 1, "b": "x"}', '{"b": "x", "a": 1}', '{"a":1,"b":"x"}', r'{"a": 1, "b": "\u0078"}']
    check(schema, accept, [f'[{{"a": 1, "b": "x"}}, {other}]' for other in others])


def test_unique_beside_contains_needs_an_enum():
    schema = {"items": {"type": "string"}, "uniqueItems": True, "contains": {"const": "a"}}
    assert refusal(schema).keyword == "uniqueItems"
    grammar = mw.Grammar.from_json_schema(schema, lenient=True)
    assert [item.keyword for item in grammar.unenforced] == ["uniqueItems"]
    assert not grammar.matches('["b"]')


def test_max_items_gives_way_to_the_schema():
    check_values({}, [[1, [2, 3]]], [[1, 2, 3], [[1, 2, 3]]], max_items=2)
    check_values({"minItems": 3}, [[1, 2, 3]], [[1, 2, 3, 4]], max_items=2)
