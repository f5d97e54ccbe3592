"""The JSON Schema that hosts build for `tool_choice: required` when their parser has no structural tag."""

import json

import pytest

import maskwright as mw
from tests.frontends.tools.support import BROKEN_SCHEMAS

DEFINITIONS = {"city": {"type": "string"}, "lost": {"$ref": "#/$defs/missing"}}
GOOD = {"type": "object", "properties": {"city": {"$ref": "#/$defs/city"}}, "required": ["city"]}
BROKEN_IN_DEFINITIONS = {"type": "object", "properties": {"a": {"$ref": "#/$defs/lost"}}}


def branch(name, parameters, *, marked=True):
    parameters = parameters | {"x-tool": name} if marked else parameters
    properties = {"name": {"type": "string", "enum": [name]}, "parameters": parameters}
    return {"properties": properties, "required": ["name", "parameters"]}


def compiled(*branches, **options):
    items = {"type": "object", "anyOf": list(branches)}
    schema = {"type": "array", "minItems": 1, "items": items, "$defs": DEFINITIONS}
    return mw.Grammar.from_json_schema(schema, **options)


def call(name, **arguments):
    return json.dumps([{"name": name, "parameters": arguments}])


@pytest.mark.parametrize("broken", [BROKEN_IN_DEFINITIONS, {"$ref": "#/nowhere"}, {"minProperties": -1}])
def test_a_broken_tool_is_passed_over(broken):
    with pytest.warns(mw.GrammarWarning, match="passed over.*the tool 'bad'") as caught:
        grammar = compiled(branch("go", GOOD), branch("bad", broken), branch("stay", GOOD))
    assert len(caught) == 1
    assert grammar.matches(call("go", city="Oslo"))
    assert grammar.matches(call("stay", city="Oslo"))
    assert not grammar.matches(call("go", city=1))
    assert not grammar.matches(call("bad"))
    assert grammar.sample(3, seed=0)


def test_each_warning_points_at_its_own_tool():
    broken = [branch(f"bad{index}", schema) for index, schema in enumerate(BROKEN_SCHEMAS)]
    with pytest.warns(mw.GrammarWarning) as caught:
        compiled(*broken, branch("go", GOOD))
    assert len(caught) == len(broken)
    for index, warning in enumerate(caught):
        assert f"#/items/anyOf/{index}" in str(warning.message)


def test_it_is_an_error_if_no_tool_is_left_or_the_fault_is_not_a_tools():
    bad = branch("bad", {"$ref": "#/nowhere"})
    unmarked = branch("other", {"$ref": "#/nowhere"}, marked=False)
    for branches in ([bad], [unmarked, branch("go", GOOD)], [bad, unmarked, branch("go", GOOD)]):
        with pytest.raises(mw.GrammarError, match="nowhere"):
            compiled(*branches)


def test_a_tool_past_a_limit_refuses_them_all():
    huge = {"type": "object", "properties": {"a": {"type": "array", "minItems": 10**9}}}
    with pytest.raises(mw.LimitError):
        compiled(branch("bad", {"$ref": "#/nowhere"}), branch("huge", huge), branch("go", GOOD))
