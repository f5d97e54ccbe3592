"""The official client, against a real server and a real model."""

import json
import re
from decimal import Decimal
from typing import Literal

import openai
import pydantic
import pytest

from maskwright.guard import load_settings

ASK = {"model": "smol", "messages": [{"role": "user", "content": "Is Paris in France?"}], "temperature": 0}
TAG = {"type": "structural_tag", "format": {"type": "const_string", "value": "tagged"}}


class Answer(pydantic.BaseModel):
    verdict: Literal["yes", "no"]
    sure: bool


TOOL = openai.pydantic_function_tool(Answer, name="answer")


def content(server, **fields):
    return server.client.chat.completions.create(**ASK, extra_body=fields).choices[0].message.content


def test_parse(server):
    reply = server.client.chat.completions.parse(**ASK, response_format=Answer)
    assert isinstance(reply.choices[0].message.parsed, Answer)
    assert reply.choices[0].finish_reason == "stop"
    assert reply.usage.total_tokens == reply.usage.prompt_tokens + reply.usage.completion_tokens > 30


def test_a_stream_joins_to_the_whole_reply(server):
    fields = {"extra_body": {"guided_regex": "(Yes|No), .{30} 😀 東京"}}
    stream = server.client.chat.completions.create(
        **ASK, **fields, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = stream
    whole = server.client.chat.completions.create(**ASK, **fields)
    assert len(chunks) > 3
    assert (
        "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == whole.choices[0].message.content
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [chunk.choices[0].finish_reason for chunk in chunks[-2:]] == [None, "stop"]
    assert (last.choices, last.usage) == ([], whole.usage)


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"guided_choice": ["oui", "non"]}, "oui|non"),
        ({"guided_json": {"type": "boolean"}}, r"\s*(true|false)\s*"),
        ({"guided_grammar": 'root ::= "<" [0-9] ">"'}, "<[0-9]>"),
        ({"structured_outputs": {"grammar": 'start: "lark" /[0-9]/'}}, "lark[0-9]"),
        ({"structured_outputs": {"regex": "[A-C]{2}"}}, "[A-C]{2}"),
        ({"response_format": {"type": "json_object"}, "max_tokens": 8, "budget": True}, r"(?s)\s*\{.*\}\s*"),
        ({"response_format": TAG}, "tagged"),
    ],
)
def test_each_constraint_field(server, fields, pattern):
    assert re.fullmatch(pattern, content(server, **fields))


def test_a_schemas_numbers_are_exact(server):
    body = '{"prompt": "x = ", "structured_outputs": {"json": {"const": 0.10000000000000000001}}}'
    reply = server.http.post("/v1/completions", content=body, headers={"content-type": "application/json"})
    assert Decimal(reply.json()["choices"][0]["text"]) == Decimal("0.10000000000000000001")


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "answer"}}])
def test_tool_calls_and_their_results(server, model, choice):
    fields = {"tools": [TOOL], "tool_choice": choice, "parallel_tool_calls": False, "max_tokens": 200}
    reply = server.client.chat.completions.parse(**ASK, **fields).choices[0]
    (call,) = reply.message.tool_calls
    assert (reply.finish_reason, reply.message.content, call.function.name) == ("tool_calls", None, "answer")
    assert isinstance(call.function.parsed_arguments, Answer)

    history = [*ASK["messages"], reply.message, {"role": "tool", "tool_call_id": call.id, "content": "noted"}]
    server.client.chat.completions.create(model="smol", messages=history, tools=[TOOL], max_tokens=2)
    prompt = model.vocab.decode(model.passes[-1][0]).decode()
    assert all(text in prompt for text in ('"enum": ["yes", "no"]', call.function.arguments, "noted"))


def test_an_argument_may_hold_the_closing_tag(server):
    parameters = {"const": {"text": "é</tool_call>"}}
    tools = [{"type": "function", "function": {"name": "say it", "parameters": parameters}}]
    fields = {"tools": tools, "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 60}
    (choice,) = server.http.post("/v1/chat/completions", json=ASK | fields).json()["choices"]
    (call,) = (each["function"] for each in choice["message"]["tool_calls"])
    assert (call["name"], json.loads(call["arguments"])) == ("say it", parameters["const"])


def test_a_streamed_tool_call(server):
    fields = {"tools": [TOOL], "tool_choice": "required", "parallel_tool_calls": False, "max_tokens": 200}
    with server.client.chat.completions.stream(**ASK, **fields) as stream:
        reply = stream.get_final_completion().choices[0]
    assert (reply.finish_reason, reply.message.content or None) == ("tool_calls", None)
    assert isinstance(reply.message.tool_calls[0].function.parsed_arguments, Answer)


@pytest.mark.parametrize("first", ["<", "{"])
def test_tools_beside_json_output_allow_either(server, model, first):
    fields = {"tools": [TOOL], "response_format": {"type": "json_object"}, "parallel_tool_calls": False}
    bias = {str(model.vocab.encode(first)[0]): 100}
    reply = server.client.chat.completions.create(
        **ASK, **fields, logit_bias=bias, max_tokens=40, extra_body={"budget": True}
    )
    message = reply.choices[0].message
    assert bool(message.tool_calls) == (first == "<")
    assert isinstance(json.loads(message.content or message.tool_calls[0].function.arguments), dict)


def test_the_budget_closes_the_output_and_says_so(server):
    fields = {"guided_regex": r"[0-9]{3,}\.", "max_tokens": 5, "budget": True}
    (closed,) = server.client.chat.completions.create(**ASK, extra_body=fields).choices
    assert closed.message.content.endswith(".")
    assert (closed.finish_reason, closed.stop_reason) == ("length", "closed_by_budget")
    fields["max_tokens"] = 2
    (cut,) = server.client.chat.completions.create(**ASK, extra_body=fields | {"budget": False}).choices
    assert (cut.finish_reason, cut.stop_reason) == ("length", None)
    with pytest.raises(openai.BadRequestError, match="tokens") as caught:
        content(server, **fields)
    assert caught.value.param == "max_tokens"


def test_backtracking_leaves_a_dead_end(server, model):
    # The bias leads into the one branch that the stop string cuts short.
    fields = {"guided_regex": "A;x|B", "stop": ";", "logit_bias": {str(model.vocab.encode("A")[0]): 100}}
    (reply,) = server.client.chat.completions.create(**ASK, extra_body=fields).choices
    assert reply.message.content == "B"
    assert "backtrack" in [recovery["action"] for recovery in reply.recoveries]
    # Without backtracking there is no way round, so the stop string is ordinary text, as on vLLM.
    for policy in ({"on_violation": "abort"}, {"vllm_xargs": {"maskwright_on_violation": "abort"}}):
        assert content(server, **fields, **policy) == "A;x"


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_that_the_match_needs_is_ordinary_text(start_server, model, stream):
    server = start_server(drafts=False)
    keys = {"age": {"type": "integer", "minimum": 0, "maximum": 99}, "well": {"type": "boolean"}}
    schema = {"type": "object", "properties": keys, "required": [*keys], "additionalProperties": False}
    fields = {"guided_json": schema, "stop": [","]}
    reply = server.client.chat.completions.create(**ASK, stream=stream, extra_body=fields)
    parts = [chunk.choices[0].delta for chunk in reply] if stream else [reply.choices[0].message]
    passes = len(model.passes)
    assert "".join(part.content or "" for part in parts) == content(server, guided_json=schema)
    assert len(model.passes) == 2 * passes


def test_drafts_are_on_and_change_no_reply(start_server, model):
    keys = {"first_name": {"enum": ["Ada"]}, "is_well": {"type": "boolean"}}
    schema = {"type": "object", "properties": keys, "required": [*keys], "additionalProperties": False}
    plain, passes = content(start_server(drafts=False), guided_json=schema), len(model.passes)
    assert content(start_server(), guided_json=schema) == plain
    assert len(model.passes) - passes < passes


def test_a_failure_after_the_first_text_ends_the_stream_with_an_error(server, model, monkeypatch):
    def fail_on_the_third_pass(sequences, logits=model.logits):
        model.fault = MemoryError() if len(model.passes) == 2 else None
        return logits(sequences)

    monkeypatch.setattr(model, "logits", fail_on_the_third_pass)
    fields = {"guided_regex": "[0-9]{40}", "on_violation": "abort"}
    stream = server.client.chat.completions.create(**ASK, stream=True, extra_body=fields)
    with pytest.raises(openai.APIError, match="the server failed"):
        list(stream)


def test_beams_give_distinct_outputs(server):
    fields = {"guided_choice": ["Yes", "No", "Maybe", "Banana"], "beams": 4}
    reply = server.client.chat.completions.create(
        model="smol", messages=ASK["messages"], n=3, extra_body=fields
    )
    assert [choice.index for choice in reply.choices] == [0, 1, 2]
    assert len({choice.message.content for choice in reply.choices} & {*fields["guided_choice"]}) == 3


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_with_seeds_and_several_prompts(server):
    fields = {"model": "smol", "n": 2, "seed": 1, "extra_body": {"guided_regex": "[0-9]{6}"}}
    whole = server.client.completions.create(prompt=["One: ", "Two: "], **fields)
    streamed = [""] * 4
    for chunk in server.client.completions.create(prompt=["One: ", "Two: "], stream=True, **fields):
        streamed[chunk.choices[0].index] += chunk.choices[0].text
    assert [choice.text for choice in whole.choices] == streamed
    assert streamed[0] != streamed[1]
    free = server.client.completions.create(model="smol", prompt=[5, 6], max_tokens=2, temperature=0)
    assert (free.usage.prompt_tokens, free.usage.completion_tokens) == (2, 2)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"echo": True}, "echo"),
        ({"ignore_eos": True}, "ignore_eos"),
        ({"reasoning_effort": "high"}, "reasoning_effort"),
        ({"temprature": 1}, "temprature"),
        ({"temperature": "hot"}, "temperature"),
        ({"temperature": float("nan")}, "temperature"),
        ({"top_p": 7}, "top_p"),
        ({"n": 10**30}, "`n`"),
        ({"beams": 5}, "beams"),
        ({"beams": 2, "temperature": 1}, "temperature"),
        ({"length_penalty": 2}, "length_penalty"),
        ({"max_tokens": 5, "max_completion_tokens": 6}, "max_tokens"),
        ({"on_violation": "shrug"}, "on_violation"),
        ({"logit_bias": {"999999": 1}}, "logit_bias"),
        ({"stop": [""]}, "stop"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "messages.0.content.0.type"),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "messages.0.content|Unicode"),
        ({"messages": [{"role": "user", "content": "1" * 9000}]}, "context"),
        ({"\ud800\x1b": 1}, "unicode|supported"),
        ({"guided_regex": "(a", "stream": True}, "line 1"),
        ({"guided_json": {"type": "strung"}}, "strung"),
        ({"guided_choice": ["a"], "guided_regex": "b"}, "only one"),
        ({"guided_regex": "a", "tools": [TOOL]}, "tools"),
        ({"guided_whitespace_pattern": " "}, "no JSON constraint"),
        ({"guided_whitespace_pattern": " ", "tools": [TOOL]}, "no JSON constraint"),
        ({"response_format": {"type": "text", "json_schema": {"schema": {}}}}, "has a schema"),
        ({"messages": [{"role": "user", "content": "a" * 5_000_000}]}, "longer than the model's context"),
        ({"messages": [1] * 20_000}, "thousands"),
        ({"guided_grammar": "root ::= <|no such token|>", "stream": True}, "token"),
        ({"tool_choice": "required"}, "tools"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "no tool to call"),
        ({"tools": [{"function": 5}]}, "function"),
        ({"tools": [TOOL], "tool_choice": {"type": "function", "function": {"name": "gone"}}}, "gone"),
        ({"tools": [TOOL], "tool_choice": {"type": "allowed_tools", "allowed_tools": [1]}}, "tool_choice"),
        ({"tools": [{"type": "function", "function": {"name": "f", "description": "\ud800"}}]}, "Unicode"),
    ],
)
def test_what_cannot_be_honoured_is_a_400(server, model, fields, named):
    headers = {"content-type": "application/json"}
    reply = server.http.post("/v1/chat/completions", content=json.dumps(ASK | fields), headers=headers)
    assert reply.status_code == 400
    assert re.search(named, reply.json()["error"]["message"])
    assert not model.passes


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"{",
        b"[]",
        b"\xff\xfe\xfd",
        b"[" * 100_000,
        b'{"prompt": []}',
        b'{"prompt": "a", "guided_json": {"const": 1e99999999999999999999}}',
    ],
)
def test_unreadable_bodies(server, body):
    reply = server.http.post("/v1/completions", content=body, headers={"content-type": "application/json"})
    assert (reply.status_code, reply.json()["error"]["type"]) == (400, "invalid_request_error")


def test_the_other_routes(server):
    assert [model.id for model in server.client.models.list()] == ["smol"]
    assert server.http.get("/health").status_code == 200
    assert "maskwright_cache_bytes{" in server.http.get("/metrics").text
    assert "/v1/completions" in server.http.post("/v1/embeddings").json()["error"]["message"]
    assert "Content-Type" in server.http.post("/v1/completions", content='{"prompt": "a"}').text
    with pytest.raises(openai.NotFoundError, match="smol"):
        content(server, model="another")


def test_api_keys(start_server):
    server = start_server(api_keys=["first", "k"])
    assert server.client.models.list().data
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="firs").chat.completions.create(**ASK)
    assert server.http.get("/v1/models").status_code == 401
    assert server.http.get("/v1/models", headers={"authorization": b"Bearer \xff"}).status_code == 401
    assert server.http.get("/health").status_code == 200


def test_the_guard_is_built_in(start_server):
    server = start_server(guard=load_settings(mode="enforce", max_distinct=2))
    assert [content(server, guided_choice=[word]) for word in "aba"] == ["a", "b", "a"]
    with pytest.raises(openai.RateLimitError):
        content(server, guided_choice=["c"])
