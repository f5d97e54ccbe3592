import pytest

import maskwright as mw
from maskwright.request.fields import FROM_TOOLS, read_body, read_parameters
from maskwright.request.policy import decide
from maskwright.request.settings import ServingSettings

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": SCHEMA}}]
CALL = '<tool_call>\n{"name": "f", "arguments": {"n": 1}}\n</tool_call>'


@pytest.mark.parametrize(
    ("server", "arguments", "has_budget"),
    [
        ({}, {}, False),
        ({}, {FROM_TOOLS: True}, False),
        ({}, {"maskwright_budget": 1}, True),
        ({}, {"maskwright_budget": 1, FROM_TOOLS: True}, True),
        ({"budget": True}, {}, True),
        ({"budget": True}, {"maskwright_budget": 0}, False),
        ({"budget": True}, {FROM_TOOLS: True}, False),
        ({"close_tool_calls": True}, {}, False),
        ({"close_tool_calls": True}, {FROM_TOOLS: True}, True),
    ],
    ids=str,
)
def test_an_output_is_closed_only_if_somebody_asks(host, server, arguments, has_budget):
    request = read_parameters({"json": SCHEMA}, arguments, host)
    assert decide(request, ServingSettings(host, **server)).settings.budget is has_budget


@pytest.mark.parametrize(
    ("server", "thinking_budget", "deadline"),
    [
        ({}, None, None),
        ({}, 10, None),
        ({"answer_room": 0}, None, None),
        ({"answer_room": 30}, None, 69),
        ({"budget": True}, None, 49),
        ({"budget": True}, 80, 94),
        ({"budget": True, "answer_room": 0}, None, 94),
        ({"budget": True, "answer_room": 1000}, None, 0),
    ],
    ids=str,
)
def test_thinking_has_a_deadline_only_if_somebody_asks(host, server, thinking_budget, deadline):
    decision = decide(
        read_parameters({"regex": "a"}, {}, host, thinking_budget), ServingSettings(host, **server)
    )
    assert decision.thinking_deadline(100, 1, 5) == deadline
    assert decision.for_prefill().thinking_deadline(1, 1) is None


def test_optional_tools_beside_a_schema_allow_a_call_or_that_json(host):
    body = {"tools": TOOLS, "structured_outputs": {"json": SCHEMA}}
    grammar = decide(read_body(body, host), ServingSettings(host)).compile()
    assert [grammar.matches(text) for text in (CALL, '{"n": 1}', "Hello")] == [True, True, False]


@pytest.mark.parametrize(
    ("constraint", "wanted", "is_described"),
    [({"json": SCHEMA}, None, True), ({"json": SCHEMA}, False, False), ({"choice": ["a"]}, None, False)],
)
def test_the_instruction(host, constraint, wanted, is_described):
    decision = decide(read_parameters(constraint, {}, host), ServingSettings(host, instruction=wanted))
    assert decision.instruction() == (mw.instruction_for(SCHEMA) if is_described else "")


def test_the_hosts_options_and_the_servers_limits_apply(host, compile_for):
    compact = {"whitespace": "compact"}
    assert not compile_for({"json": {"const": [1, 2]}}, host_options=compact).matches("[1, 2]")
    spaced = {"json": {"const": [1, 2]}, "whitespace_pattern": " ?"}
    assert compile_for(spaced, host_options=compact).matches("[1, 2]")
    with pytest.raises(mw.LimitError, match="max_source_size"):
        compile_for({"regex": "a" * 20}, settings=ServingSettings(host, limits=mw.Limits(max_source_size=9)))
