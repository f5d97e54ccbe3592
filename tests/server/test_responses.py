import json
from typing import Literal

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

WEATHER = {
    "type": "function",
    "name": "weather",
    "parameters": {
        "type": "object",
        "properties": {"city": {"enum": ["Paris", "Oslo"]}},
        "required": ["city"],
        "additionalProperties": False,
    },
}
CALL = {"tools": [WEATHER], "tool_choice": "required", "parallel_tool_calls": False}
ASK = {"model": "smol", "input": "What is the weather in Oslo?", "temperature": 0}


class City(pydantic.BaseModel):
    name: Literal["Paris", "Oslo"]


def test_a_parsed_answer_is_the_chat_route_s(server):
    response = server.client.responses.parse(**ASK, instructions="Be brief.", text_format=City)
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": ASK["input"]}]
    chat = server.client.chat.completions.parse(
        model="smol", messages=messages, temperature=0, response_format=City
    )
    assert (response.status, response.output_text) == ("completed", chat.choices[0].message.content)
    assert response.output_parsed == chat.choices[0].message.parsed
    assert response.usage.input_tokens == chat.usage.prompt_tokens
    assert response.usage.output_tokens == chat.usage.completion_tokens


@pytest.mark.parametrize("fields", [CALL, {"max_output_tokens": 4}], ids=["call", "text"])
def test_a_stream_s_events_have_openai_s_types_and_add_up(server, fields):
    lines = server.http.post("/v1/responses", json=ASK | fields | {"stream": True}).text.splitlines()
    names = [line.removeprefix("event: ") for line in lines if line.startswith("event: ")]
    events = [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]
    pydantic.TypeAdapter(list[ResponseStreamEvent]).validate_python(events)
    assert [(event["sequence_number"], event["type"]) for event in events] == list(enumerate(names))
    assert names[0] == "response.created"
    (item,) = Response.model_validate(events[-1]["response"]).output
    written = item.arguments if item.type == "function_call" else item.content[0].text
    assert "".join(event.get("delta", "") for event in events) == written != ""


def test_the_client_s_stream_helper_and_a_second_turn(server, model):
    with server.client.responses.stream(**ASK, **CALL) as stream:
        first = stream.get_final_response()
    (call,) = first.output
    assert call.name == "weather"
    assert json.loads(call.arguments)["city"] in ("Paris", "Oslo")

    result = {"type": "function_call_output", "call_id": call.call_id, "output": "Sleet, 2 degrees"}
    items = [{"role": "user", "content": [{"type": "input_text", "text": ASK["input"]}]}, call, result]
    second = server.client.responses.create(model="smol", input=items, max_output_tokens=2)
    server.client.responses.create(model="smol", input=[*items, *second.output], max_output_tokens=1)
    prompt = model.vocab.decode(model.passes[-1][0]).decode()
    assert prompt.index(ASK["input"]) < prompt.index('"name": "weather"') < prompt.index("Sleet, 2 degrees")


def test_a_custom_tool_in_a_namespace_is_called_as_one_and_sent_back(server, model):
    grammar = {"type": "grammar", "syntax": "regex", "definition": 'say "[ab]"'}
    tools = [
        {
            "type": "namespace",
            "name": "shell",
            "description": "",
            "tools": [{"type": "custom", "name": "run", "format": grammar}],
        }
    ]
    with server.client.responses.stream(**ASK, **CALL | {"tools": tools}) as stream:
        (call,) = stream.get_final_response().output
    assert (call.type, call.namespace, call.name) == ("custom_tool_call", "shell", "run")
    assert call.input in ('say "a"', 'say "b"')

    thought = {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": "Hm."}]}
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "done"}
    server.client.responses.create(model="smol", input=[thought, call, result], max_output_tokens=1)
    written = json.dumps({"name": "shell__run", "arguments": {"input": call.input}})
    assert written in model.vocab.decode(model.passes[-1][0]).decode()


def test_a_required_call_goes_before_a_format_for_text(server):
    (call,) = server.client.responses.create(**ASK, **CALL, text={"format": {"type": "json_object"}}).output
    assert call.name == "weather"


def test_an_answer_that_the_budget_closed_is_incomplete(server):
    long_list = {"structured_outputs": {"regex": r"[A-Za-z ]+\|"}, "budget": True}
    response = server.client.responses.create(**ASK, max_output_tokens=4, extra_body=long_list)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (response.stop_reason, response.output[0].status) == ("closed_by_budget", "incomplete")
    assert response.output_text.endswith("|")


def test_a_failure_in_mid_stream_raises_in_the_client(server, model, monkeypatch):
    def failing_soon(sequences, logits=model.logits):
        model.fault = MemoryError() if len(model.passes) == 3 else None
        return logits(sequences)

    monkeypatch.setattr(model, "logits", failing_soon)
    stream = server.client.responses.create(**ASK, stream=True, extra_body={"on_violation": "abort"})
    with pytest.raises(openai.APIError, match="the server failed"):
        list(stream)


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"store": True}, "store"),
        ({"max_tokens": 5}, "max_tokens"),
        ({"max_output_tokens": 0}, "max_output_tokens"),
        ({"colour": "red"}, "colour"),
        ({"input": []}, "input"),
        ({"input": [{"type": "item_reference", "id": "a"}]}, "input.0.type"),
        ({"input": [{"type": "function_call", "call_id": "a", "name": "b"}]}, "input.0.arguments"),
        ({"input": [{"role": "user", "content": [{"type": "input_file"}]}]}, "input.0.content.0.type"),
        ({"text": {"format": {"type": "json_schema", "schema": {"pattern": "("}}}}, "text.format.schema"),
    ],
)
def test_what_cannot_be_done_is_a_400_that_names_the_field(server, fields, param):
    reply = server.http.post("/v1/responses", json=ASK | fields)
    assert (reply.status_code, reply.json()["error"]["param"]) == (400, param)
