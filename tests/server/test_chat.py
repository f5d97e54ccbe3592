"""The server under real chat templates. The model is small and knows none of them, so biases lead it."""

import copy
import json

import pytest

from maskwright.server.chat import ChatFormat
from tests.frontends.tools.support import chat_templates

WEATHER = {"type": "object", "properties": {"days": {"enum": [3]}, "city": {"enum": ["Oslo"]}}}
WEATHER["required"] = ["city", "days"]
TOOLS = [
    {"type": "function", "function": {"name": "forecast", "description": "Tells it.", "parameters": WEATHER}}
]
QUESTION = [{"role": "user", "content": "Weather in Oslo?"}]
YES = {"structured_outputs": {"choice": ["yes"]}}


@pytest.fixture
def server_with(start_server, model, monkeypatch):
    def start(name):
        tokenizer = copy.copy(model.tokenizer)
        tokenizer.chat_template = chat_templates()[name]
        monkeypatch.setattr(model, "tokenizer", tokenizer)
        return start_server(max_tokens=120)

    return start


def ask(server, **fields):
    return server.http.post("/v1/chat/completions", json={"messages": QUESTION, "temperature": 0, **fields})


def last_prompt(model):
    return model.tokenizer.decode(model.passes[-1][0])


@pytest.mark.parametrize(
    ("name", "earlier_call"),
    [
        ("GLM-4.6", "<arg_value>Oslo</arg_value>"),
        ("mistralai-Mistral-Nemo-Instruct-2407", '"id": "000000000"'),
    ],
)
def test_calls_are_written_and_read_in_the_templates_style(server_with, model, name, earlier_call):
    server = server_with(name)
    fields = {"tools": [{"type": "web_search"}, *TOOLS], "tool_choice": "required", "max_tool_calls": 1}
    fields |= {"thinking_token_budget": 0, "structured_outputs": {"whitespace_pattern": ""}, "budget": True}
    with pytest.warns(UserWarning, match="web_search"):
        message = ask(server, **fields).json()["choices"][0]["message"]
    (call,) = message["tool_calls"]
    assert call["function"]["name"] == "forecast"
    assert json.loads(call["function"]["arguments"]) == {"city": "Oslo", "days": 3}

    result = {"role": "tool", "tool_call_id": call["id"], "content": "Rain."}
    assert ask(server, messages=[*QUESTION, message, result], tools=TOOLS, max_tokens=1).status_code == 200
    assert earlier_call in last_prompt(model)


def test_a_model_whose_prompt_opens_a_thought_thinks_within_its_budget(server_with, model):
    server = server_with("Qwen3.5-4B")
    hm = model.tokenizer.encode(" so")[0]
    for fields, words, ending in (
        ({"thinking_token_budget": 3}, 3, ("stop", "thinking_ended_early")),
        (
            {"max_tokens": 20, "vllm_xargs": {"maskwright_answer_room": 5}},
            12,
            ("stop", "thinking_ended_early"),
        ),
        ({"max_tokens": 20, "budget": True}, 7, ("length", "closed_by_budget")),
    ):
        (choice,) = ask(server, logit_bias={hm: 100}, **YES, **fields).json()["choices"]
        assert (choice["message"]["reasoning_content"], choice["message"]["content"]) == (
            " so" * words,
            "yes",
        )
        assert (choice["finish_reason"], choice["stop_reason"]) == ending
    (choice,) = ask(server, logit_bias={hm: 100}, max_tokens=20, **YES).json()["choices"]
    assert (choice["message"]["reasoning_content"], choice["finish_reason"]) == (" so" * 20, "length")
    chunks = server.client.chat.completions.create(
        model="smol",
        messages=QUESTION,
        stream=True,
        logit_bias={hm: 100},
        extra_body={**YES, "thinking_token_budget": 6},
    )
    deltas = [chunk.choices[0].delta.model_dump() for chunk in chunks]
    assert "".join(delta.get("reasoning_content") or "" for delta in deltas) == " so" * 6
    assert "".join(delta["content"] or "" for delta in deltas) == "yes"


@pytest.mark.parametrize(
    "off", [{"chat_template_kwargs": {"enable_thinking": False}}, {"reasoning_effort": "none"}]
)
def test_the_templates_arguments_turn_thinking_off(server_with, model, off):
    message = ask(server_with("Qwen3.5-4B"), **YES, **off).json()["choices"][0]["message"]
    assert message == {"role": "assistant", "content": "yes"}


@pytest.mark.parametrize("name", ["chat_template", "messages", "tokenize"])
def test_a_client_cannot_set_what_is_no_variable_of_the_template(server, name):
    reply = ask(server, chat_template_kwargs={name: "x"})
    assert reply.status_code == 400
    assert name in reply.json()["error"]["message"]


def test_an_unknown_style_is_said_at_the_start(server_with, caplog):
    server_with("ByteDance-Seed-OSS")
    assert "unknown style" in caplog.text


def test_the_template_s_own_style_can_be_overruled():
    template = "{{ tools }}<tool_call>\n<function={{ name }}>\n<parameter={{ key }}>{{ tool_calls }}"
    assert ChatFormat(template).style == "qwen_xml"
    assert ChatFormat(template, "hermes").style == "hermes"
    assert ChatFormat(template, "glm_xml").style == "glm_xml"
    with pytest.raises(ValueError, match="does not show tools"):
        ChatFormat("{{ messages }}", "glm_xml")
