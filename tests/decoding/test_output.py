"""What counts as cut, and the space that a tokenizer puts before the first word."""

import json

import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, ScriptedModel, noise_model, wishful_model
from maskwright.decoding import Decoder, Options

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "refund",
            "parameters": {"type": "object", "properties": {"usd": {"type": "integer"}}, "required": ["usd"]},
        },
    }
]
CALL = '<tool_call>\n{"name": "refund", "arguments": {"usd": 1250}}\n</tool_call>'


@pytest.mark.parametrize("beams", [1, 3])
def test_an_output_is_cut_only_if_the_budget_overrode_the_model(byte_vocab, beams):
    wish = '{"a":"abc"}'
    decoder = Decoder(wishful_model(byte_vocab, wish))
    schema = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
    grammar = mw.Grammar.from_json_schema(schema)
    fits = decoder.run(PROMPT, grammar, Options(max_tokens=len(wish) + 1, beams=beams, budget=True))
    assert (fits.text, fits.finish_reason, fits.cut_pointer) == (wish, "stop", None)
    cut = decoder.run(PROMPT, grammar, Options(max_tokens=len(wish), beams=beams, budget=True))
    assert (cut.text, cut.finish_reason, cut.cut_pointer) == ('{"a":"ab"}', "budget", "/a")


def test_a_sample_that_is_not_cut_is_the_one_without_a_budget(byte_vocab):
    grammar, reasons = mw.Grammar.from_regex("(ab?c?){1,4}"), set()
    for seed in range(60):
        decoder = Decoder(noise_model(byte_vocab, seed))
        free, tight = (
            decoder.run(PROMPT, grammar, Options(max_tokens=n, temperature=3, seed=seed, budget=True))
            for n in (50, 5)
        )
        assert tight.finish_reason == ("stop" if tight.text == free.text else "budget")
        reasons.add(tight.finish_reason)
    assert reasons == {"stop", "budget"}


def test_a_cut_that_is_taken_back_does_not_count(byte_vocab):
    decoder = Decoder(wishful_model(byte_vocab, "aaaa", "b"))
    options = Options(max_tokens=3, budget=True, validator=lambda text: text == "b")
    result = decoder.run(PROMPT, mw.Grammar.from_regex("a+|b"), options)
    assert (result.text, result.finish_reason) == ("b", "stop")


def test_a_tool_call_is_closed_only_on_request(byte_vocab):
    decoder, tools = (
        Decoder(wishful_model(byte_vocab, CALL)),
        mw.Grammar.from_tools(TOOLS, tool_choice="required"),
    )
    for grammar in (tools, tools | "no"):
        result = decoder.run(PROMPT, grammar, Options(max_tokens=len(CALL) - 3))
        assert (result.text, result.finish_reason) == (CALL[:-3], "length")
    closed = decoder.run(PROMPT, tools, Options(max_tokens=len(CALL) - 3, budget=True))
    assert closed.finish_reason == "budget"
    assert closed.cut_pointer == "/arguments/usd"
    assert (
        json.loads(closed.text.removeprefix("<tool_call>").removesuffix("</tool_call>"))["arguments"]["usd"]
        < 1250
    )


@pytest.mark.parametrize(
    ("grammar", "wish"),
    [
        (mw.Grammar.from_json_schema({"type": "object"}), '{"total":1250,"paid":false}'),
        (mw.Grammar.from_regex("[0-9]+"), "1250125012501250"),
        (mw.Grammar.from_tools(TOOLS), "No refund is due."),
    ],
)
def test_by_default_an_output_is_cut_off_and_never_closed(byte_vocab, grammar, wish):
    result = Decoder(wishful_model(byte_vocab, wish)).run(PROMPT, grammar, Options(max_tokens=10))
    assert (result.text, result.finish_reason) == (wish[:10], "length")


def writes(vocab, text):
    tokens = [*vocab.encode(text), *vocab.eos_token_ids]

    def script(output):
        logits = np.zeros(vocab.size)
        logits[tokens[min(len(output), len(tokens) - 1)]] = 20
        return logits

    return ScriptedModel(vocab, script)


@pytest.mark.parametrize(
    "options", [{}, {"stream": True, "on_violation": "abort"}, {"beams": 2}, {"stop": " pos"}]
)
def test_the_dummy_space_is_written_but_is_no_part_of_the_text(spaced_vocab, options):
    decoder = Decoder(writes(spaced_vocab, " positive day"))
    job = decoder.submit(PROMPT, mw.Grammar.from_choice(["negative day", "positive day"]), Options(**options))
    assert "".join(decoder.stream(job)) == job.result().text == "positive day"
    assert spaced_vocab.decode(job.result().token_ids) == b" positive day"


def test_natural_spelling_can_be_turned_off_and_a_grammars_own_space_stays(spaced_vocab):
    decoder = Decoder(writes(spaced_vocab, " positive"))
    exact = decoder.run(
        PROMPT, mw.Grammar.from_choice(["negative", "positive"]), Options(natural_spelling=False)
    )
    assert spaced_vocab.decode(exact.token_ids) == exact.text.encode()
    assert decoder.run(PROMPT, mw.Grammar.from_regex(" ?[a-z]+")).text == " positive"
