import pytest

from maskwright.request.fields.tools import with_all_tools

FIRST, SECOND = {"name": "first"}, {"name": "second"}
ADDITION = {"type": "tool_addition", "tool": {"definition": SECOND}}


@pytest.mark.parametrize(
    "conversation",
    [
        {"input": [{"type": "additional_tools", "tools": [SECOND]}]},
        {"input": [{"type": "tool_search_output", "tools": [SECOND]}]},
        {"messages": [{"role": "system", "content": [ADDITION]}]},
        {"messages": [{"role": "system", "content": "Be brief.", "tools": [SECOND]}]},
        {"messages": [{"role": "developer", "tools": [SECOND]}] * 2},
    ],
    ids=str,
)
def test_a_tool_in_the_conversation_joins_the_others(conversation):
    assert with_all_tools(conversation)["tools"] == [SECOND]
    assert with_all_tools({"tools": [FIRST], **conversation})["tools"] == [FIRST, SECOND]


@pytest.mark.parametrize(
    "body",
    [{"input": "Hi"}, {"messages": [7, {"role": [], "content": 7}, {"role": "user", "tools": [FIRST]}]}],
)
def test_any_other_body_stays_as_it_is(body):
    assert with_all_tools(body) is body
