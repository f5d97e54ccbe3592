import json

import pytest

import maskwright as mw
from maskwright.request.constraint import Constraint
from maskwright.request.fields import Request
from maskwright.request.policy import decide
from maskwright.request.prompts import with_text_to_quote, written_by_client
from maskwright.request.settings import ServingSettings

SCHEMA = {"type": "object", "properties": {"base": {"type": "integer"}, "height": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("prompt", "is_described"),
    [
        (json.dumps(SCHEMA), True),
        (mw.instruction_for(SCHEMA), True),
        ("Reply in JSON with base and height.", True),
        ("Give `base` and `height`.", True),
        ("A triangle has a base of 3 and a height of 4.", False),
        ("Reply in JSON with the base.", False),
    ],
)
def test_a_prompt_that_describes_the_fields_gets_no_instruction(host, prompt, is_described):
    request = Request(constraint=Constraint("json_schema", SCHEMA, "json"))
    assert bool(decide(request, ServingSettings(host)).instruction(prompt)) != is_described
    assert decide(request, ServingSettings(host, instruction=True)).instruction(prompt)


def test_an_earlier_answer_describes_nothing():
    chat = [
        {"role": role, "content": [{"type": "text", "text": role}]}
        for role in ("system", "assistant", "user")
    ]
    assert written_by_client(chat) == "system\nuser"


@pytest.mark.parametrize("form", [dict, json.dumps])
def test_the_text_is_passed_on_only_for_a_quote_that_has_none(form):
    quote, plain = ([Constraint("json_schema", form(each), "json")] for each in ({"x-quote": True}, SCHEMA))
    assert with_text_to_quote(None, quote, "Hi") == {"maskwright_quote_from": "Hi"}
    assert with_text_to_quote({"maskwright_quote_from": "No"}, quote, "Hi") == {"maskwright_quote_from": "No"}
    assert with_text_to_quote(None, plain, "Hi") is None
