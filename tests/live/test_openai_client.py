"""What holds of every host. `servers.py` says how to choose one."""

import re
from concurrent.futures import ThreadPoolExecutor

import openai
import pydantic
import pytest

from tests.live.servers import ASK
from tests.live.weather import COMPACT, TOOL, Weather

DIGITS = {"regex": "[0-9]{5}"}
# A scripted model, or a small one, may never end an output by itself.
BUDGET = {"budget": True}


def test_parse_gives_an_instance(server):
    reply = server.client.chat.completions.parse(
        model=server.model, messages=ASK, response_format=Weather, temperature=0, max_tokens=600
    )
    assert isinstance(reply.choices[0].message.parsed, Weather)


def test_a_stream_equals_the_whole_reply(server):
    text = server.text(COMPACT, stream=True, max_tokens=200)
    assert text == server.text(COMPACT, max_tokens=200)
    Weather.model_validate_json(text)


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "report"}}], ids=str
)
def test_a_tools_arguments_are_enforced_without_a_flag(server, choice):
    options = {"tools": [TOOL], "tool_choice": choice, "parallel_tool_calls": False, "max_tokens": 80}
    options["arguments"] = BUDGET
    (call,) = server.chat(**options).choices[0].message.tool_calls
    assert call.function.name == "report"
    Weather.model_validate_json(call.function.arguments)
    deltas = [choice.delta for chunk in server.chat(stream=True, **options) for choice in chunk.choices]
    Weather.model_validate_json(
        "".join(part.function.arguments or "" for delta in deltas for part in delta.tool_calls or ())
    )


def test_optional_tools_beside_a_response_format(server):
    if server.is_vllm_before((0, 31)):
        pytest.skip("this vLLM drops the constraint, as a warning at start-up says")
    options = {"tools": [TOOL], "tool_choice": "auto", "max_tokens": 80, "arguments": BUDGET}
    message = server.chat({"json": {"type": "boolean"}}, **options).choices[0].message
    assert message.tool_calls or message.content.strip() in ("true", "false")


@pytest.mark.parametrize(
    ("body", "pattern"),
    [
        ({"structured_outputs": {"choice": ["rain", "sun"]}}, "rain|sun"),
        ({"structured_outputs": {"grammar": 'root ::= "<" [a-c]{2} ">"'}}, "<[a-c]{2}>"),
        ({"structured_outputs": {"grammar": 'start: "<" /[a-c]{2}/ ">"'}}, "<[a-c]{2}>"),
        (
            {
                "structured_outputs": {
                    "json": {"const": 10**20, "format": "x-bare-integer", "type": "integer"}
                }
            },
            "10{20}",
        ),
        ({"response_format": {"type": "json_object"}}, r"(?s)\s*\{.*\}\s*"),
        (
            {
                "response_format": {
                    "type": "structural_tag",
                    "format": {"type": "regex", "pattern": "x(?=y)."},
                }
            },
            "xy",
        ),
        ({"guided_regex": "[0-9]{5}"}, "[0-9]{5}"),
        ({"guided_choice": ["rain", "sun"]}, "rain|sun"),
        ({"guided_json": {"type": "boolean"}}, r"\s*(true|false)\s*"),
        ({"guided_grammar": 'root ::= "<" [a-c]{2} ">"'}, "<[a-c]{2}>"),
    ],
    ids=str,
)
def test_each_field_constrains(server, body, pattern):
    assert re.fullmatch(pattern, server.text(extra=body, max_tokens=25, arguments=BUDGET))


def test_a_request_sets_the_options_of_its_schema(server):
    schema = {"json": {"const": [True, None]}}
    assert server.text(schema, arguments={"whitespace": "compact"}) == "[true,null]"
    assert server.text(schema, arguments={"whitespace_pattern": "\t"}).count("\t") >= 3


def test_several_samples(server):
    choices = server.chat(DIGITS, n=3, temperature=1).choices
    assert [bool(re.fullmatch("[0-9]{5}", choice.message.content)) for choice in choices] == [True] * 3


def test_completions_and_responses(server):
    options = {"model": server.model, "extra_body": {"structured_outputs": DIGITS}}
    assert re.fullmatch(
        "[0-9]{5}", server.client.completions.create(prompt="Zip:", **options).choices[0].text
    )
    assert re.fullmatch("[0-9]{5}", server.client.responses.create(input="Zip:", **options).output_text)
    options["extra_body"] = {"structured_outputs": {"regex": "("}}
    with pytest.raises(openai.BadRequestError, match="line 1, column"):
        server.client.completions.create(prompt="Zip:", stream=True, **options)
    with pytest.raises(openai.BadRequestError, match="line 1, column"):
        server.client.responses.create(input="Zip:", **options)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("constraint", "options", "message"),
    [
        ({"regex": r"(a)\1"}, {}, "line 1, column 4"),
        ({"structural_tag": '{"type": "structural_tag", "format": {"type": "odd"}}'}, {}, "odd"),
        (DIGITS, {"response_format": {"type": "json_object"}}, "only one|one kind"),
        (DIGITS, {"extra": {"ignore_eos": True}}, "ignore_eos"),
        (COMPACT, {"max_tokens": 3, "arguments": BUDGET}, "max_tokens"),
        (DIGITS, {"arguments": {"on_violation": "pray"}}, "on_violation"),
    ],
    ids=str,
)
def test_a_bad_request_is_a_400_with_its_reason(server, constraint, options, message, stream):
    with pytest.raises(openai.BadRequestError, match=message):
        server.chat(constraint, stream=stream, **options)


@pytest.mark.parametrize("stream", [False, True])
def test_a_stop_string_counts_only_after_a_whole_match(server, stream):
    assert server.text({"regex": "12345"}, stop=["3"], stream=stream) == "12345"
    assert server.text({"regex": "12(345)?;6"}, stop=["3"], stream=stream) in ("12;6", "12345;6")
    # The model would go on counting.
    options = {"model": server.model, "prompt": "a, b, c,", "stop": ",", "temperature": 0, "max_tokens": 12}
    reply = server.client.completions.create(
        extra_body={"structured_outputs": {"regex": " d, e(, [a-z])*"}}, stream=stream, **options
    )
    assert (
        "".join(choice.text for part in (reply if stream else [reply]) for choice in part.choices) == " d, e"
    )


def test_only_a_budget_closes_the_output(server):
    essay = {"regex": r'"[a-z ]{4,}"\.'}
    (choice,) = server.chat(essay, max_tokens=4, arguments=BUDGET).choices
    assert re.fullmatch(essay["regex"], choice.message.content)
    assert (choice.finish_reason, getattr(choice, server.host.stop_field)) == ("length", "closed_by_budget")
    for fields in ({"constraint": COMPACT}, {"tools": [TOOL], "tool_choice": "required"}):
        (choice,) = server.chat(max_tokens=12, **fields).choices
        assert (choice.finish_reason, getattr(choice, server.host.stop_field, None)) == ("length", None)


def test_a_response_that_does_not_fit_cannot_be_parsed(server):
    with pytest.raises(pydantic.ValidationError, match="Invalid JSON"):
        server.client.responses.parse(
            model=server.model, input=ASK, text_format=Weather, max_output_tokens=16
        )


@pytest.mark.parametrize(
    "grammar",
    [
        {"syntax": "regex", "definition": "[A-C]{2}-[0-9]"},
        {"syntax": "lark", "definition": 'start: /[A-C]{2}/ "-" /[0-9]/'},
    ],
    ids=["regex", "lark"],
)
def test_a_custom_tools_grammar_is_enforced(server, grammar):
    if server.is_vllm_before((0, 35)):
        pytest.skip("this vLLM may not show the model a custom tool")
    reply = server.client.responses.create(
        model=server.model,
        input="Book a seat.",
        tools=[{"type": "custom", "name": "book", "format": {"type": "grammar", **grammar}}],
        tool_choice="required",
        parallel_tool_calls=False,
        temperature=0,
        max_output_tokens=60,
        extra_body={server.host.arguments_field: {"maskwright_budget": True}},
    )
    assert re.fullmatch("[A-C]{2}-[0-9]", reply.output[-1].input)


def test_a_calls_output_may_repeat_its_name(server):
    call = {"type": "function_call", "call_id": "1", "name": "report", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "1", "name": "report", "output": "Rain."}
    fields = {"input": [*ASK, call, result], "extra_body": {"structured_outputs": DIGITS}}
    assert re.fullmatch("[0-9]{5}", server.client.responses.create(model=server.model, **fields).output_text)


def test_twelve_faulty_requests_equal_the_fault_free_ones(server, fault_switch):
    constraints = [COMPACT, {"regex": "[A-Z][a-z ]{30,40}[.]"}, {"grammar": 'root ::= "[" [0-9]{9} "]"'}]
    # SGLang heeds a seed only with its deterministic kernels. vLLM's older model runner, the last of which is
    # in 0.33, draws from one stream for each request, which a refused token moves on.
    is_repeatable = server.name == "vllm" and not server.is_vllm_before((0, 34))

    def run(number):
        messages = [{"role": "user", "content": f"Describe day {number} of the trip."}]
        sampling = {"temperature": 0.8, "seed": number} if number % 4 == 3 and is_repeatable else {}
        return server.text(constraints[number % 3], messages=messages, stream=number % 2 == 1, **sampling)

    with ThreadPoolExecutor(12) as pool:
        before = server.metric("maskwright_recoveries_total")
        expected = list(pool.map(run, range(12)))
        assert server.metric("maskwright_recoveries_total") == before
        fault_switch.touch()
        assert list(pool.map(run, range(12))) == expected
    recovered = server.metric("maskwright_recoveries_total") - before
    print({"recoveries": recovered, "outputs": expected})
    assert recovered >= 12


def test_abort_explains_itself(server, fault_switch):
    fault_switch.touch()
    log = server.folder / "server.log"
    start = log.stat().st_size
    with pytest.raises(openai.InternalServerError) as caught:
        server.chat({"regex": "[0-9]{55}"}, arguments={"on_violation": "abort"})
    said = log.read_bytes()[start:].decode() if server.is_vllm_before((0, 29)) else str(caught.value)
    assert re.search(r"refused a sampled token( at output token|: line 1)", said)
    assert "expected" not in log.read_bytes()[start:].decode() or server.is_vllm_before((0, 29))


def test_the_guard_and_the_caches_show_in_the_hosts_metrics(server):
    server.chat(DIGITS)
    assert server.metric("maskwright_compile_seconds_count") > 0
    assert server.metric("maskwright_guard_") > 0


@pytest.mark.parametrize("stream", [False, True])
def test_a_constraint_that_is_too_large_for_the_servers_own_process(server, stream):
    numbers = [str(number) for number in range(10_000, 16_000)]
    assert server.text({"choice": numbers}, stream=stream) in numbers
    with pytest.raises(openai.BadRequestError, match="line 40001"):
        server.text({"grammar": "\n" * 40_000 + "root ::= missing"}, stream=stream)
