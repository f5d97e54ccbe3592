import json

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import check, check_values, refusal


def independent_conditions(count):
    rules = [
        {"if": {"properties": {f"a{n}": {"const": 1}}}, "then": {"required": [f"b{n}"]}} for n in range(count)
    ]
    return {"type": "object", "allOf": rules}


def circular():
    schema = {}
    schema["items"] = schema
    return schema


def shared_many_times():
    schema = {}
    for _ in range(60):
        schema = {"anyOf": [schema, schema]}
    return schema


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "[" * 50_000, "max_nesting"),
        (lambda: '{"not":' * 50_000 + "{}" + "}" * 50_000, "max_nesting"),
        (circular, "max_nesting"),
        (shared_many_times, "max_compile_work"),
        (lambda: independent_conditions(60), "max_compile_work"),
        (lambda: {"contains": {"const": 1}, "minContains": 10**6}, "max_compile_work"),
        (lambda: {"allOf": [{"multipleOf": 10**300 + n} for n in range(3000)]}, "max_compile_work"),
        (lambda: {"const": 10**5000}, "max_number_digits"),
        (lambda: {"minItems": 10**12}, "max_repeat"),
        (lambda: '{"maximum": 1e999999999}', "max_number_digits"),
        (lambda: '{"const": [1e-999999999]}', "max_number_digits"),
        (lambda: '{"maxLength": 1e9999999999999999999999}', "max_number_digits"),
        (lambda: '{"maximum": ' + "9" * 10_000 + "}", "max_number_digits"),
        (lambda: {"multipleOf": 10**500}, "max_number_digits"),
    ],
)
def test_past_a_limit(make, limit):
    error = refusal(make())
    assert error.limit == limit
    assert limit in str(error)


def test_source_size():
    for schema in ({"title": "a" * 100}, json.dumps({"title": "a" * 100})):
        assert refusal(schema, limits=mw.Limits(max_source_size=50)).limit == "max_source_size"


def test_a_huge_upper_limit_is_no_error():
    for keyword in ("maxItems", "maxContains"):
        check({"contains": {"const": 1}, keyword: 2**31}, ["[2, 1]"], ["[2]"])
    check({"maxLength": 2**53, "maxItems": 2**63, "maxProperties": 10**30}, ['"a"', "[1]", '{"a": 1}'], [])


@pytest.mark.parametrize("keyword", ["allOf", "anyOf", "prefixItems"])
def test_definitions_that_double_are_shared(keyword):
    definitions = {str(n): {keyword: [{"$ref": f"#/$defs/{n + 1}"}] * 2} for n in range(60)}
    check({"$ref": "#/$defs/0", "$defs": definitions | {"60": {"type": "integer"}}}, ["1"], ["01"])


def test_the_deepest_allowed_schema():
    schema = {"type": "null"}
    for _ in range(63):
        schema = {"type": "object", "properties": {"a": schema}, "required": ["a"]}
    text = '{"a": ' * 63 + "null" + "}" * 63
    check(schema, [text], [text.replace("null", "1")])
    check({"not": schema}, [text.replace("null", "1")], [text])


def test_wide_schemas():
    check_values({"oneOf": [{"const": n % 1999} for n in range(2000)]}, [1], [0])
    check_values({"oneOf": [{"const": f"v{n}", "title": "t"} for n in range(5000)]}, ["v4999"], ["v5000"])
    check_values({"prefixItems": [{"const": n} for n in range(3000)]}, [list(range(3000))], [[0, 2]])


def test_lenient_lists_the_conditions_that_do_not_fit():
    grammar = mw.Grammar.from_json_schema(independent_conditions(60), lenient=True)
    dropped = {item.pointer for item in grammar.unenforced}
    assert 0 < len(dropped) < 60
    for n in range(60):
        document = {f"a{other}": 1 if other == n else 0 for other in range(60)}
        assert grammar.matches(json.dumps(document)) == (f"/allOf/{n}" in dropped)
