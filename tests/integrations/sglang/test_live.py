"""What is particular to SGLang, on the server of `tests/live`."""

import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from tests.integrations.sglang.faults import BREAKABLE
from tests.live.servers import ASK

DIGITS = {"regex": "[0-9]{5}"}
BUDGET = {"custom_params": {"maskwright_budget": True}}
THINKING = {"chat_template_kwargs": {"thinking": True}}


@pytest.fixture
def server(live_server):
    return live_server


def post(server, route, body):
    request = urllib.request.Request(
        server.url + route, json.dumps(body).encode(), {"content-type": "application/json"}
    )
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def generate(server, text="Zip:", **params):
    return post(server, "/generate", {"text": text, "sampling_params": {"temperature": 0, **params}})


@pytest.mark.parametrize(
    ("field", "source", "pattern"),
    [
        ("regex", "[0-9]{5}", "[0-9]{5}"),
        ("ebnf", 'root ::= "<" [a-c]{2} ">"', "<[a-c]{2}>"),
        ("json_schema", '{"type": "boolean"}', r"\s*(true|false)\s*"),
    ],
)
def test_its_own_fields_constrain_and_are_counted(server, field, source, pattern):
    before = server.metric("maskwright_guard_requests_total")
    assert re.fullmatch(pattern, generate(server, **{field: source})["text"])
    reply = server.client.completions.create(model=server.model, prompt="Zip:", extra_body={field: source})
    assert re.fullmatch(pattern, reply.choices[0].text)
    assert server.metric("maskwright_guard_requests_total") == before + 2


def test_a_batch_mixes_constraints_with_free_text(server):
    params = [
        {"regex": "[a-c]{3}"},
        {"max_new_tokens": 3},
        {"json_schema": "$$ANY$$", "max_new_tokens": 3, **BUDGET},
    ]
    first, free, third = post(
        server, "/generate", {"text": ["One", "Two", "Three"], "sampling_params": params}
    )
    assert re.fullmatch("[a-c]{3}", first["text"])
    assert free["meta_info"]["completion_tokens"] == 3
    json.loads(third["text"])


def test_an_output_of_one_token_is_marked_as_closed(server):
    reply = generate(server, regex="[a-z]+", max_new_tokens=1, **BUDGET, skip_special_tokens=False)
    assert reply["meta_info"]["finish_reason"]["matched"] == "closed_by_budget"
    assert not [key for key in reply["meta_info"]["finish_reason"] if "maskwright" in key]


def test_a_stop_string_can_be_kept(server):
    reply = generate(server, "a, b, c,", regex=" d, e,( [a-z],)*", stop=",", no_stop_trim=True)
    assert (reply["text"], reply["meta_info"]["finish_reason"]) == (
        " d, e,",
        {"type": "stop", "matched": ","},
    )


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ({"regex": "12345", "stop_token_ids": [35]}, "conflicts with `stop_token_ids`"),
        ({**DIGITS, "min_tokens": 9}, "conflicts with `min_tokens`"),
        ({**DIGITS, "stop_regex": "[0-9]"}, "`stop_regex` conflicts"),
        ({**DIGITS, "custom_params": {"maskwright_budgte": False}}, "did you mean `maskwright_budget`"),
    ],
    ids=str,
)
def test_a_conflict_is_a_400_that_names_it(server, extra, message):
    with pytest.raises(openai.BadRequestError, match=message):
        server.chat(extra=extra)


def test_a_stop_string_does_not_lose_the_mark(server):
    reply = generate(
        server, regex="(1{20}|2)(;[0-9])?", stop=";", max_new_tokens=9, logit_bias={"43": 100}, **BUDGET
    )
    assert (reply["text"], reply["meta_info"]["finish_reason"]["matched"]) == ("2", "closed_by_budget")


def test_a_tool_in_a_system_message_is_enforced_too(server):
    parameters = {"type": "object", "properties": {"city": {"const": "Lund"}}, "required": ["city"]}
    system = {"role": "system", "content": "Be brief."}
    system["tools"] = [{"type": "function", "function": {"name": "report", "parameters": parameters}}]
    (choice,) = server.chat(messages=[system, *ASK], tool_choice="required", extra=BUDGET).choices
    assert json.loads(choice.message.tool_calls[0].function.arguments) == {"city": "Lund"}


def test_min_tokens_is_met_where_it_can_be(server):
    reply = server.chat(extra={"regex": "[0-9]{1,9}", "min_tokens": 6})
    assert re.fullmatch("[0-9]{6,9}", reply.choices[0].message.content)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("options", "mark"),
    [
        ({"max_tokens": 24, "extra": {**THINKING, **BUDGET}}, "closed_by_budget"),
        ({"extra": {**THINKING, "custom_params": {"thinking_budget": 4}}}, "thinking_ended_early"),
    ],
    ids=["our budget", "its thinking budget"],
)
def test_reasoning_ends_in_time_for_an_answer(server, options, mark, stream):
    reply = server.chat(DIGITS, stop=["e"], stream=stream, **options)
    choices = [choice for chunk in reply for choice in chunk.choices] if stream else reply.choices
    parts = [choice.delta if stream else choice.message for choice in choices]
    assert choices[-1].matched_stop == mark
    assert "".join(getattr(part, "reasoning_content", None) or "" for part in parts)
    assert re.fullmatch("[0-9]{5}", "".join(part.content or "" for part in parts))


def test_faults_change_nothing_after_reasoning(server, fault_switch):
    def run(number):
        messages = [{"role": "user", "content": f"Pick number {number}."}]
        (choice,) = server.chat(
            {"regex": "[0-9]{12}"}, messages=messages, extra={**THINKING, **BUDGET}, max_tokens=30
        ).choices
        return choice.message.reasoning_content, choice.message.content

    with ThreadPoolExecutor(3) as pool:
        expected, before = list(pool.map(run, range(3))), server.metric("maskwright_recoveries_total")
        fault_switch.touch()
        assert list(pool.map(run, range(3))) == expected
    assert server.metric("maskwright_recoveries_total") > before


@pytest.mark.parametrize("path", BREAKABLE)
def test_an_exception_of_ours_fails_only_its_request(server, fault_switch, path):
    fault_switch.write_text(path)
    with ThreadPoolExecutor(1) as pool:
        bystander = pool.submit(generate, server, max_new_tokens=4)
        with pytest.raises(openai.APIStatusError, match="injected"):
            server.chat({"regex": f"[0-9]{{2}}|{re.escape(path)}"}, stop="!", extra={"min_tokens": 1})
        assert bystander.result()["meta_info"]["completion_tokens"] == 4
    fault_switch.unlink()
    assert re.fullmatch("[0-9]{5}", server.text(DIGITS))


def test_a_request_can_ask_for_the_instruction(server):
    schema = {"json": {"type": "object", "properties": {"rain": {"type": "boolean"}}, "required": ["rain"]}}
    plain, told = (server.chat(schema, arguments={"instruction": on}).usage for on in (False, True))
    assert told.prompt_tokens > plain.prompt_tokens
