"""What is particular to vLLM, on the server of `tests/live`."""

import json
import re
import time

import httpx
import openai
import pytest

from tests.live.servers import ASK
from tests.live.weather import COMPACT, SCHEMA, TOOL

DIGITS = {"regex": "[0-9]{5}"}
FORMAT = {"type": "json_schema", "json_schema": {"name": "weather", "schema": SCHEMA}}
ESSAY = {"regex": r'"[a-z ]{4,}"\.'}
INSTRUCTED = {"vllm_xargs": {"maskwright_instruction": True}}
PLAIN = {"vllm_xargs": {"maskwright_instruction": False}}
BUDGET = {"vllm_xargs": {"maskwright_budget": True}}
CLOSURES = "maskwright_budget_closures_total"


def test_optional_tools_beside_a_regex(server):
    if server.is_vllm_before((0, 31)):
        pytest.skip("this vLLM drops the constraint, as a warning at start-up says")
    message = server.chat(DIGITS, tools=[TOOL], tool_choice="auto").choices[0].message
    assert message.tool_calls or re.fullmatch("[0-9]{5}", message.content)


def test_a_stream_of_responses_is_refused_before_it_starts(server):
    bad = {"structured_outputs": {"regex": "("}}
    with pytest.raises(openai.BadRequestError, match="line 1, column"):
        server.client.responses.create(model=server.model, input="Zip:", stream=True, extra_body=bad)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("constraint", "extra", "message"),
    [
        (DIGITS, {"allowed_token_ids": [104]}, "conflicts with `allowed_token_ids`"),
        ({"choice": ["a"]}, {"bad_words": ["a"]}, "conflicts with `bad_words`"),
        ({"regex": "12345"}, {"stop_token_ids": [35]}, "conflicts with `stop_token_ids`"),
        (DIGITS, {"ignore_eos": True}, "`ignore_eos` conflicts"),
        (COMPACT, {"max_tokens": 3, **BUDGET}, "`max_tokens` conflicts"),
        (DIGITS, {"use_beam_search": True}, "beam search"),
        (DIGITS, {"vllm_xargs": {"maskwright_on_violation": "pray"}}, "abort, resample or backtrack"),
    ],
    ids=str,
)
def test_a_bad_request_is_a_400_with_its_reason(server, constraint, extra, message, stream):
    with pytest.raises(openai.BadRequestError, match=message):
        server.chat(constraint, extra=extra, stream=stream)


def test_a_conflict_that_only_shows_later_is_a_400_too(server):
    with pytest.raises(openai.BadRequestError, match="conflicts with `bad_words`"):
        server.chat({"choice": ["0123"]}, extra={"bad_words": ["123"]})


def post(server, route, **body):
    headers = {"Authorization": f"Bearer {server.client.api_key}"}
    body = {"model": server.model, **body}
    return httpx.post(server.url + route, json=body, headers=headers, timeout=120, trust_env=False)


def test_an_option_is_a_field_in_either_place(server):
    assert server.text({"json": {"const": [True]}, "whitespace": 3}) == "[\n   true\n]"
    reply = server.text(response_format=FORMAT, arguments={"max_string_length": 0, "budget": True})
    assert json.loads(reply)["sky"] == ""


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("constraint", "arguments", "message"),
    [
        ({**DIGITS, "max_items": 1}, {}, "max_items` has no JSON Schema"),
        (None, {"maskwright_max_items": 1}, "max_items` has no JSON Schema"),
        ({"json": SCHEMA, "max_items": 2}, {"maskwright_max_items": 1}, "contradicts"),
        ({"json": SCHEMA}, {"maskwright_property_order": "mine"}, "must be required or declared or any"),
    ],
)
def test_an_option_that_cannot_apply_is_a_400(server, constraint, arguments, message, stream):
    with pytest.raises(openai.BadRequestError, match=message):
        server.chat(constraint, extra={"vllm_xargs": arguments}, stream=stream)


@pytest.mark.parametrize(
    ("route", "fields"),
    [
        ("/v1/chat/completions", {"messages": ASK, "max_tokens": 40}),
        (
            "/v1/chat/completions",
            {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}]},
        ),
        ("/v1/completions", {"prompt": ["Weather:"], "max_tokens": 40}),
        ("/v1/responses", {"input": ASK, "max_output_tokens": 40}),
    ],
)
def test_the_instruction_is_added_to_a_chat_and_on_request(server, route, fields):
    def prompt_tokens(**extra):
        usage = post(server, route, structured_outputs={"json": SCHEMA}, **fields, **extra).json()["usage"]
        return usage.get("prompt_tokens") or usage["input_tokens"]

    instructed, plain = prompt_tokens(**INSTRUCTED), prompt_tokens(**PLAIN)
    assert instructed > plain + 15
    assert prompt_tokens() == (plain if route == "/v1/completions" else instructed)


@pytest.mark.parametrize("limit", [{"max_tokens": 40}, {"max_tokens": None}])
def test_the_instruction_gives_way_where_the_context_has_no_room(server, limit):
    context = server.client.models.list().data[0].max_model_len
    long = {"messages": [{"role": "user", "content": " a" * (context - 90)}], **limit}
    plain, asked = (server.chat({"json": SCHEMA}, extra=extra, **long) for extra in (PLAIN, INSTRUCTED))
    assert asked.usage.prompt_tokens == plain.usage.prompt_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_each_route_marks_and_counts_a_closure(server, stream):
    requests = [
        ("/v1/chat/completions", {"messages": ASK, "max_tokens": 4}, '"finish_reason":"length"'),
        ("/v1/completions", {"prompt": "Hi", "max_tokens": 4}, '"finish_reason":"length"'),
        ("/v1/responses", {"input": "Hi", "max_output_tokens": 4}, '"reason":"max_output_tokens"'),
    ]
    before = server.metric(CLOSURES)
    for route, fields, mark in requests:
        assert mark in post(server, route, structured_outputs=ESSAY, stream=stream, **BUDGET, **fields).text
    assert server.metric(CLOSURES) == before + 3


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "report"}}])
def test_a_tool_call_is_closed_only_on_request(server, choice):
    (cut,) = server.chat(tools=[TOOL], tool_choice=choice, max_tokens=12).choices
    assert (cut.finish_reason, cut.stop_reason) == ("length", None)
    asked = {"vllm_xargs": {"maskwright_budget": True}}
    with pytest.raises(openai.BadRequestError, match="`max_tokens` conflicts"):
        server.chat(tools=[TOOL], tool_choice=choice, max_tokens=12, extra=asked)


def test_a_tool_that_says_so_is_not_enforced(server):
    loose = {"type": "function", "function": {"name": "report", "parameters": SCHEMA, "strict": False}}
    options = {"tool_choice": "required", "max_tokens": 30, "extra": BUDGET}
    assert server.chat(tools=[loose], **options).choices[0].message.tool_calls
    del loose["function"]["strict"]
    with pytest.raises(openai.BadRequestError, match="`max_tokens` conflicts"):
        server.chat(tools=[loose], **options)


@pytest.fixture
def log(server):
    if server.folder is None:
        pytest.skip("only a server that LIVE_VLLM_COMMAND starts has a log to read")
    return server.folder / "server.log"


def test_the_guard_says_its_mode_and_reports_an_address_that_invents_keys(server, log):
    assert "guard is in report mode" in log.read_text()
    for number in range(25):
        body = {
            "model": server.model,
            "prompt": "Hi",
            "max_tokens": 1,
            "structured_outputs": {"regex": f"a|{number}"},
        }
        headers = {"Authorization": f"Bearer made-up-{number}"}
        httpx.post(f"{server.url}/v1/completions", json=body, headers=headers, timeout=120, trust_env=False)
    # If the other tests have caused a report, this one waits out the cooldown, which is short here.
    deadline = time.monotonic() + 30
    while '"client": "ip:127.0.0.1"' not in log.read_text():
        assert time.monotonic() < deadline
        time.sleep(0.1)
    report = json.loads(re.findall(r'\{"event": "constraint_flood".*\}', log.read_text())[-1])
    assert report["mode"] == "report"
    assert "made-up" not in log.read_text()


def test_drafts_are_accepted_under_a_constraint(server):
    accepted = "vllm:spec_decode_num_accepted_tokens_total"
    if accepted not in httpx.get(f"{server.url}/metrics", trust_env=False).text:
        pytest.skip("the server has no --speculative-config")
    text, before = "one two three four five six seven " * 3, server.metric(accepted)
    assert server.text({"choice": [text]}, messages=[{"role": "user", "content": f"Repeat: {text}"}]) == text
    assert server.metric(accepted) > before
