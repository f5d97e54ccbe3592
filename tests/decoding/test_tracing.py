import dataclasses
import math

import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, noise_model, wishful_model
from maskwright.decoding import Decoder, Options

SQL = 'root ::= "a=1" order?\norder ::= " ORDER BY " [a-z]+'


def test_a_forced_token_that_overrides_the_model_is_shown_with_its_rule(byte_vocab):
    model = wishful_model(byte_vocab, "a=1 OR b=2", "a=1 ORDER BY b")
    answer = mw.generate(model, PROMPT, mw.Grammar.from_gbnf(SQL), trace=True)
    assert answer.value == "a=1 ORDER BY b"
    assert "".join(step.text for step in answer.trace[:-1]) == answer.value
    (step,) = [step for step in answer.trace if step.overridden]
    assert (step.wanted, step.text, step.rule, step.reason) == (" ", "D", "order", "mismatch")
    total = math.exp(20) + math.exp(19) + 255
    assert step.wanted_probability == pytest.approx(math.exp(20) / total)
    assert step.kept == step.probability == pytest.approx(math.exp(19) / total)


def test_a_keyword_the_budget_and_an_early_end_are_named(byte_vocab):
    def overrides(wish, constraint, **options):
        decoder = Decoder(wishful_model(byte_vocab, wish))
        result = decoder.run(PROMPT, mw.Grammar.from_json_schema(constraint), Options(trace=True, **options))
        return next((step.reason, step.rule) for step in result.trace if step.overridden)

    assert overrides("[9]", {"items": {"maximum": 5}}) == ("mismatch", "#/items/maximum")
    assert overrides('"abcdef"', {"type": "string"}, max_tokens=5, budget=True) == ("budget", None)
    assert overrides("[", {"type": "array"})[0] == "incomplete"


@pytest.mark.parametrize(
    "options",
    [
        {"temperature": 1, "seed": 1},
        {"beams": 3, "n_best": 2},
        {"validator": lambda text: text.endswith("c")},
    ],
)
def test_a_trace_changes_nothing_else_and_costs_nothing_when_off(byte_vocab, options):
    grammar, runs = mw.Grammar.from_regex("é{40}[abc]{2}"), []
    for trace in (False, True):
        decoder = Decoder(model := noise_model(byte_vocab))
        job = decoder.submit(PROMPT, grammar, Options(trace=trace, drafts=False, **options))
        assert "".join(decoder.stream(job)) == job.result().text
        runs.append((job.results(), len(model.batches)))
    (plain, passes), (traced, _) = runs
    assert passes == plain[0].forward_passes
    assert [dataclasses.replace(result, trace=None) for result in traced] == plain
    for result in traced:
        assert tuple(step.token_id for step in result.trace) == result.token_ids
        assert "".join(step.text for step in result.trace[:-1]) == result.text


def test_a_traced_job_can_be_cancelled(byte_vocab):
    decoder = Decoder(noise_model(byte_vocab))
    job = decoder.submit(PROMPT, mw.Grammar.from_regex("[a-z]{9}"), Options(trace=True))
    decoder.step()
    job.cancel()
    decoder.step()
    assert (job.result().finish_reason, len(decoder)) == ("cancelled", 0)
