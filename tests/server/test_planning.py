"""The defaults for writing, options, the instruction, the budget and the trace, as a client meets them."""

import dataclasses
import json
import logging
import re

import pytest

import maskwright as mw
from maskwright.server.planning import DEFAULT_SETTINGS

SCHEMA = {"type": "object", "properties": {"story": {"type": "string"}}, "required": ["story"]}
TOOLS = [{"type": "function", "function": {"name": "tell", "parameters": SCHEMA}}]
QUESTION = "Tell a long story."
ROUTES = {
    "/v1/chat/completions": {"messages": [{"role": "user", "content": QUESTION}]},
    "/v1/completions": {"prompt": QUESTION},
    "/v1/responses": {"input": QUESTION},
}


def post(server, route="/v1/chat/completions", **fields):
    return server.http.post(route, json={**ROUTES[route], "temperature": 0, **fields})


def text_of(reply):
    return reply.json()["choices"][0]["message"]["content"]


def prompt_of(model):
    prompt = model.tokenizer.decode(model.passes[0][0])
    model.passes.clear()
    return prompt


@pytest.mark.parametrize("route", ROUTES)
def test_the_prompt_gets_the_instruction_unless_told_not_to(server, model, route):
    for asked, is_shown in (({"temperature": 1}, False), ({"instruction": True}, True)):
        post(server, route, structured_outputs={"choice": ["up", "down"]}, **asked)
        assert ("down" in prompt_of(model)) == is_shown
    fields = {"structured_outputs": {"json": {"enum": ["up", "down"]}}}
    post(server, route, **fields)
    assert f"{mw.instruction_for({'enum': ['up', 'down']})}\n\nRequest: {QUESTION}" in prompt_of(model)
    for refusal in ({"instruction": False}, {"vllm_xargs": {"maskwright_instruction": False}}):
        post(server, route, **fields, **refusal)
        assert "down" not in prompt_of(model)


def test_the_instruction_gives_way_where_the_context_has_no_room(server, model, monkeypatch):
    monkeypatch.setattr(model, "max_length", len(model.encode_prompt(QUESTION)) + 5)
    assert text_of(post(server, guided_choice=["up", "down"])) in ("up", "down")
    assert "down" not in prompt_of(model)


def test_options_come_from_the_request_then_the_server(start_server, model):
    settings = dataclasses.replace(DEFAULT_SETTINGS, options={"whitespace": 1}, instruction=False)
    server, one = start_server(settings=settings), {"const": [True]}
    assert text_of(post(server, guided_json=one)) == "[\n true\n]"
    post(server, guided_json={"type": "boolean"})
    assert "JSON" not in prompt_of(model)
    assert text_of(post(server, structured_outputs={"json": one, "whitespace": "compact"})) == "[true]"
    assert text_of(post(server, guided_json=one, vllm_xargs={"maskwright_whitespace": 2})) == "[\n  true\n]"
    refused = post(server, guided_regex="a", vllm_xargs={"maskwright_max_items": 1})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "vllm_xargs.maskwright_max_items")


def test_the_defaults_for_writing_apply_and_are_one_field_away(server, model):
    (quote,) = model.vocab.encode('"')
    closed = {"type": "object", "properties": {"a": {"const": 1}}, "maxProperties": 1}
    (z,) = model.vocab.encode("z")
    fields = {"guided_json": closed, "logit_bias": {z: 100, quote: 50}, "max_tokens": 8, "instruction": False}
    assert "z" not in text_of(post(server, **fields))
    assert "z" in text_of(post(server, **fields, vllm_xargs={"maskwright_for_writing": False}))


@pytest.mark.parametrize("route", ROUTES)
def test_by_default_an_output_that_does_not_fit_is_cut_off(server, route):
    limit = {"max_output_tokens" if route == "/v1/responses" else "max_tokens": 6}
    reply = post(server, route, guided_json=SCHEMA, **limit)
    assert '"reason": "max_output_tokens"' in reply.text or '"finish_reason": "length"' in reply.text
    assert '"stop_reason": null' in reply.text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_each_route_marks_counts_and_logs_a_closure(server, caplog, route, stream):
    def closures():
        return float(
            re.search(r"^maskwright_budget_closures_total (.*)", server.http.get("/metrics").text, re.M)[1]
        )

    before, is_response = closures(), route == "/v1/responses"
    limit = {"max_output_tokens" if is_response else "max_tokens": 6}
    with caplog.at_level(logging.WARNING, "maskwright.server"):
        reply = post(server, route, guided_json=SCHEMA, stream=stream, budget=True, **limit)
    assert ('"reason": "max_output_tokens"' if is_response else '"finish_reason": "length"') in reply.text
    assert closures() == before + 1
    assert "closed early" in caplog.text


def test_a_tool_call_is_closed_only_on_request(server):
    fields = {"tools": TOOLS, "tool_choice": "required", "max_tokens": 28}
    (cut,) = post(server, **fields).json()["choices"]
    assert (cut["finish_reason"], cut["stop_reason"], cut["message"].get("tool_calls")) == (
        "length",
        None,
        None,
    )
    (closed,) = post(server, **fields, budget=True).json()["choices"]
    assert (closed["finish_reason"], closed["cut_pointer"]) == ("length", "/arguments/story")
    assert "story" in json.loads(closed["message"]["tool_calls"][0]["function"]["arguments"])


def test_the_trace_comes_on_request_whole_or_in_a_streams_last_chunk(server):
    assert "trace" not in post(server, guided_regex="[0-9]{2}").json()["choices"][0]
    reply = post(server, guided_regex="[0-9]{2}", trace=True, instruction=False)
    trace = reply.json()["choices"][0]["trace"]
    assert "".join(step["text"] for step in trace) == text_of(reply) + "<|im_end|>"
    assert trace[0]["overridden"]
    assert trace[0]["probability"] <= trace[0]["kept"] < trace[0]["wanted_probability"]
    events = post(server, guided_regex="[0-9]{2}", trace=True, instruction=False, stream=True).text.split(
        "data: "
    )
    assert [step["wanted"] for step in json.loads(events[-2])["choices"][0]["trace"]] == [
        s["wanted"] for s in trace
    ]


def test_fields_come_back_on_request(server):
    (plain,), (choice,) = (
        post(server, guided_json={"enum": ["story", "poem"]}, **asked).json()["choices"]
        for asked in ({}, {"fields": True})
    )
    assert "fields" not in plain
    ((pointer, field),) = choice["fields"].items()
    assert (pointer, list(field)) == ("", ["probability", "overrode", "span"])
    assert 0 < field["probability"] <= 1
