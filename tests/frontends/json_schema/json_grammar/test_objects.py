from itertools import permutations

from tests.frontends.json_schema.support import check, check_values

ABC = {"type": "object", "properties": {"a": {}, "b": {}, "c": {}}, "required": ["b"]}


def objects(*orders):
    return [dict.fromkeys(order, 1) for order in orders]


def test_declared_order():
    check_values(
        ABC, objects("abc", "b", "bc", "abx"), objects("ba", "cb", "ac", ""), property_order="declared"
    )


def test_other_keywords_keep_the_order():
    check_values(
        {**ABC, "anyOf": [{"required": ["c"]}, {"maxProperties": 1}]},
        objects("abc"),
        objects("bca"),
        property_order="declared",
    )
    check_values(
        {**ABC, "not": {"properties": {"c": {"const": 2}}}},
        objects("abc"),
        objects("bca"),
        property_order="declared",
    )


def test_extra_keys_come_last_unless_most_keys_are_optional():
    check_values(ABC, objects("xb", "axb"), [])
    check_values({**ABC, "required": ["a", "b"]}, objects("abx"), objects("xab", "axb"))
    check_values({**ABC, "required": ["a", "b"], "additionalProperties": True}, objects("xab", "axb"), [])


def test_keys_with_no_one_declared_order_may_stand_anywhere():
    check_values({**ABC, "allOf": [{"properties": {"d": {}}}]}, objects("dcb", "bd"), objects("d"))
    check_values(
        {**ABC, "required": ["z"]},
        objects("zab", "azb", "abz"),
        objects("ab", "zba"),
        property_order="declared",
    )


def test_any_order_is_exact():
    check_values(ABC, objects(*permutations("abcx")), objects("ac", "x"), property_order="any")
    check(ABC, [], ['{"b": 1, "a": 1, "b": 1}'], property_order="any")


def test_no_duplicate_keys_however_they_are_escaped():
    check(
        {},
        ['[{"é": 1}, {"é": 1, "e": 1}]'],
        ['{"x": 1, "x": 2}', r'[{"é": 1, "\u00E9": 2}]', r'{"/": 1, "\/": 2}'],
    )


def test_no_extra_keys():
    check_values(ABC, objects("ab"), objects("bx"), extra_keys=False)
    check_values(
        {**ABC, "allOf": [{"properties": {"d": {}}}]}, objects("bd"), objects("bx"), extra_keys=False
    )
    check_values({**ABC, "patternProperties": {"y": {}}}, objects("by"), objects("bx"), extra_keys=False)
    for stated in ({**ABC, "additionalProperties": True}, {"type": "object"}):
        check_values(stated, objects("bx"), [], extra_keys=False)


def test_dependencies():
    schema = {"dependentRequired": {"a": ["b"], "b": ["c"]}}
    check_values(schema, objects("", "c", "cba"), objects("a", "ab", "b"))
    check_values(
        {**schema, "minProperties": 1, "maxProperties": 2}, objects("bc", "x"), objects("", "abc", "ab")
    )
    check_values({"dependentSchemas": {"a": {"maxProperties": 1}}}, [*objects("a", "bc"), 1], objects("ab"))


def test_many_dependencies_beside_one_needed_key():
    schema = {"dependentRequired": {f"a{n}": [f"b{n}"] for n in range(40)}, "minProperties": 1}
    check_values(schema, objects("x", ["b9", "a9", "a3", "b3"]), objects("", ["b9", "a9", "a3"]))


def test_overlapping_patterns():
    rules = {"a": {"minimum": 1}, "b": {"maximum": 3}, "^c": {"multipleOf": 2}, "^d$": False}
    schema = {"patternProperties": rules, "additionalProperties": {"type": "null"}}
    accept = [{"a": 9, "b": 0, "ab": 3, "cab": 2, "x": None}]
    check_values(schema, accept, [{"ab": 4}, {"ab": 0}, {"cab": 3}, {"d": None}, {"x": 1}])


def test_property_names_apply_to_declared_keys_too():
    check_values({**ABC, "propertyNames": {"enum": ["b", "c", "x"]}}, objects("bcx"), objects("ab", "by"))
