import pytest

import maskwright as mw
from tests.frontends.json_schema.support import check, check_values, refusal


def closed(*names):
    return {"type": "object", "properties": dict.fromkeys(names, True), "additionalProperties": False}


def test_one_of_is_exactly_one():
    check_values({"type": "integer", "oneOf": [{"multipleOf": 2}, {"multipleOf": 3}]}, [2, 3, -4], [6, 0, 5])
    check_values(
        {"oneOf": [closed("a", "b"), closed("b", "c")]}, [{"a": 1, "b": 1}, {"c": 1}], [{}, {"b": 1}]
    )
    check_values(
        {"oneOf": [{"const": "a"}, {"enum": ["a", "b", "cc"]}, {"minLength": 2}]}, ["b", "dd"], ["a", "cc"]
    )
    check_values({"not": {"oneOf": [{"minimum": 1}, {"maximum": 2}]}}, [1, 1.5, "a"], [0, 3])


@pytest.mark.parametrize(
    ("subschema", "options", "valid_but_narrowed"),
    [
        ({"format": "time"}, {}, '"23:59:60Z"'),
        ({"format": "idn-email"}, {}, '"ש@ש.example"'),
        ({"format": "regex"}, {}, '"(?<n>a)"'),
        ({"type": "integer"}, {}, "10e-1"),
        ({"maximum": 2}, {}, "0.00001e5"),
        ({"type": "string"}, {"max_string_length": 1}, '"aa"'),
        ({"type": "array"}, {"max_items": 1}, "[1, 2]"),
        ({"type": "number"}, {"max_digits": 1}, "12"),
        ({"properties": {"a": {}}}, {"extra_keys": False}, '{"b": 1}'),
        ({"properties": {"a": {}, "b": {}}}, {"property_order": "declared"}, '{"b": 1, "a": 1}'),
        ({"properties": {"a": {}, "b": {}}, "required": ["a", "b"]}, {}, '{"b": 1, "a": 1}'),
        ({"type": "string"}, {"ascii_escapes": False}, r'"\u0041"'),
        ({"uniqueItems": True}, {}, "[[[[1]]], [2]]"),
    ],
)
def test_narrowing_never_widens_under_negation(subschema, options, valid_but_narrowed):
    check(subschema, [], [valid_but_narrowed], **options)
    other = {"not": {"const": None}}
    for negation in (
        {"anyOf": [{"const": None}, {"not": subschema}]},
        {"anyOf": [{"const": None}, {"oneOf": [subschema, other]}]},
        {"anyOf": [{"const": None}, {"if": subschema, "then": False}]},
    ):
        check(negation, ["null"], [valid_but_narrowed], **options)


def test_conditions_on_one_tag_do_not_multiply():
    rules = [{"if": {"properties": {"k": {"const": n}}}, "then": {"required": [f"v{n}"]}} for n in range(60)]
    schema = {"type": "object", "properties": {"k": {"type": "integer"}}, "required": ["k"], "allOf": rules}
    check_values(schema, [{"k": 7, "v7": 0}, {"k": 60}], [{"k": 7}, {"k": 7, "v8": 0}])


def test_branches_that_overlap_in_many_ways_keep_their_plain_documents():
    branches = [{"required": [f"{letter}{n}" for letter in "abc"]} for n in range(12)]
    first, second = ({f"{letter}{n}": 1 for letter in "abc"} for n in (0, 11))
    check_values({"type": "object", "oneOf": branches}, [first, second], [first | second, {}])


def test_negation_through_recursion():
    tree = {"type": "array", "items": {"$ref": "#/$defs/tree"}}
    schema = {"type": "array", "not": {"$ref": "#/$defs/tree"}, "$defs": {"tree": tree}}
    check_values(schema, [[1], [[], [[None]]]], [[], [[], [[]]]])


def test_negated_rules_for_extra_keys():
    schema = {"type": "object", "properties": {"a": {}}, "not": closed("a")}
    check_values(schema, [{"b": 1}, {"a": 1, "b": 1}, {"b": 1, "c": 1}], [{}, {"a": 1}])
    check_values({"not": {"propertyNames": {"maxLength": 1}}}, [{"a": 1, "bb": 1}], [{}, {"a": 1}, 1])


def test_unevaluated_sees_every_branch_that_holds():
    branches = [{"properties": {name: {"const": 1}}, "required": [name]} for name in "ab"]
    schema = {"anyOf": branches, "unevaluatedProperties": False}
    check_values(schema, [{"a": 1}, {"a": 1, "b": 1}], [{"a": 1, "b": 2}, {"a": 1, "c": 1}])
    schema = {"prefixItems": [True], "contains": {"type": "string"}, "unevaluatedItems": False}
    check_values(schema, [[1, "a", "b"]], [[1, "a", 2], [1]])


def test_lenient_widens_under_negation_too():
    grammar = mw.Grammar.from_json_schema({"type": "string", "not": {"pattern": r"(.)\1"}}, lenient=True)
    assert [item[:2] for item in grammar.unenforced] == [("/not", "pattern")]
    assert grammar.matches('"ab"')
    assert not grammar.matches("1")


def test_equal_items_cannot_be_demanded():
    error = refusal({"type": "array", "not": {"uniqueItems": True}})
    assert (error.pointer, error.keyword) == ("/not", "uniqueItems")


def test_patterns_tell_branches_apart():
    patterns = ["^a$", "^(b|c)$", "^dx?", "^e|f", "^dx$"]
    schema = {"oneOf": [{"properties": {"k": {"pattern": each}}, "required": ["k"]} for each in patterns]}
    check_values(
        schema, [{"k": k} for k in ("a", "c", "d", "xf")], [{"k": k} for k in ("a\n", "dx", "df", "")]
    )


def test_dependencies_on_one_tag_do_not_multiply():
    rules = {f"v{n}": {"properties": {"k": {"enum": [n % 3]}}} for n in range(30)}
    check_values(
        {"dependentSchemas": rules}, [{"k": 1, "v1": 0, "v4": 0}, {"v1": 0, "v2": 0}], [{"k": 1, "v2": 0}]
    )


def test_only_true_copies_share_a_term():
    first, second = ({"properties": {"x": {"const": value}}} for value in (1, True))
    schema = {"prefixItems": [first, second, first]}
    check_values(schema, [[{"x": 1}, {"x": True}, {"x": 1}]], [[{"x": 1}, {"x": 1}]])
