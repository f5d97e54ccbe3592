import json
import re

import jsonschema
import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, FaultySampler, ScriptedModel, noise_model, wishful_model
from maskwright.decoding import Decoder, GenerationError, Options

PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer", "minimum": 0, "maximum": 130}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
RECOVERING = ["resample", "backtrack"]


def run(model, pattern, **options):
    grammar = mw.Grammar.from_regex(pattern) if isinstance(pattern, str) else pattern
    return Decoder(model).run(PROMPT, grammar, Options(**options))


def actions(result):
    return [(recovery.action, recovery.cause) for recovery in result.recoveries]


def forbid(text):
    """A processor that keeps a text out of the output by banning its last byte."""
    *start, last = text.encode()

    def processor(ids, logits):
        if ids[len(ids) - len(start) :] == start:
            logits[last] = -np.inf
        return logits

    return processor


def test_a_result_counts_its_tokens_and_passes(byte_vocab):
    model = wishful_model(byte_vocab, "id: 42!")
    result = run(model, r"id: \d\d!", drafts=False)
    assert (result.text, result.finish_reason, result.recoveries) == ("id: 42!", "stop", ())
    assert result.token_ids == (*b"id: 42!", 256)
    assert (result.prompt_tokens, result.completion_tokens, result.forced_tokens) == (1, 8, 6)
    assert result.forward_passes == len(model.batches) == 2
    assert run(model, r"id: \d\d!", skip_forced=False, drafts=False).forward_passes == 8


def test_a_constant_needs_no_model(byte_vocab):
    model = noise_model(byte_vocab)
    assert run(model, "only this").text == "only this"
    assert model.batches == []


def test_the_budget_closes_output_that_would_be_cut_off(byte_vocab):
    model = wishful_model(byte_vocab, json.dumps({"name": "x" * 100, "age": 1}))
    grammar = mw.Grammar.from_json_schema(PERSON)
    closed, cut = run(model, grammar, max_tokens=30, budget=True), run(model, grammar, max_tokens=30)
    assert closed.finish_reason == "budget"
    assert closed.completion_tokens <= 30
    assert json.loads(closed.text)["name"].startswith("xxx")
    assert (cut.finish_reason, cut.completion_tokens) == ("length", 30)


@pytest.mark.parametrize("policy", RECOVERING)
def test_illegal_tokens_do_not_change_greedy_output(byte_vocab, policy):
    grammar, faults = mw.Grammar.from_json_schema(PERSON), 0
    for seed in range(40):
        model, sampler = noise_model(byte_vocab, seed), FaultySampler(seed)
        result = run(model, grammar, max_tokens=48, budget=True, sampler=sampler, on_violation=policy)
        clean = run(model, grammar, max_tokens=48, budget=True)
        jsonschema.validate(json.loads(result.text), PERSON)
        assert result.token_ids == clean.token_ids
        assert actions(result) == [("resample", "refused_token")] * sampler.faults
        faults += sampler.faults
    assert faults > 40


def test_abort_raises_with_the_explanation_and_the_partial_output(byte_vocab):
    picks = iter(b"12x")
    with pytest.raises(GenerationError) as caught:
        run(noise_model(byte_vocab), "[0-9]{5}", sampler=lambda _: next(picks), on_violation="abort")
    assert caught.value.text == "12"
    assert caught.value.violation.offset == 2
    assert str(caught.value) == str(caught.value.violation)


def test_a_sampler_with_a_stale_mask_is_drawn_from_again(byte_vocab):
    masks = []

    def one_step_behind(logits):
        masks.append(logits)
        return masks[max(0, len(masks) - 2)].argmax()

    result = run(wishful_model(byte_vocab, "a1b"), "[a-z][0-9][a-z]", sampler=one_step_behind)
    assert result.text == "a1b"
    assert [(r.position, r.token_id) for r in result.recoveries] == [(1, ord("a")), (2, ord("1"))]


@pytest.mark.parametrize("token", [-1, 10**12, ord("x")])
def test_a_sampler_that_never_fits_ends_in_an_error(byte_vocab, token):
    with pytest.raises(GenerationError, match="no other choice is left") as caught:
        run(noise_model(byte_vocab), "[0-9]", sampler=lambda _: token, max_attempts=5)
    assert len(caught.value.recoveries) == 4


def test_backtrack_leaves_a_dead_end_that_resample_cannot(byte_vocab):
    model = wishful_model(byte_vocab, "a cat sat", "a dog ran")
    pattern, processors = "a (cat sat|dog ran)", [forbid("sat")]
    with pytest.raises(GenerationError, match=r"logit of -inf: token 116 \('t'\)") as caught:
        run(model, pattern, processors=processors, on_violation="resample")
    assert caught.value.text == "a cat sa"
    result = run(model, pattern, processors=processors)
    assert result.text == "a dog ran"
    assert actions(result) == [("backtrack", "empty_mask")]
    assert (result.recoveries[0].position, result.recoveries[0].token_id) == (2, ord("c"))


def test_backtracking_is_exhaustive_within_its_limits(byte_vocab):
    def only_bbb(ids, logits):
        return logits - np.inf if len(ids) == 4 and ids[1:] != list(b"bbb") else logits

    model = ScriptedModel(byte_vocab, lambda _: np.zeros(257))
    result = run(model, "[ab]{3}!", processors=[only_bbb], max_attempts=7)
    assert (result.text, len(result.recoveries)) == ("bbb!", 7)
    with pytest.raises(GenerationError, match=r"max_attempts \(6\)"):
        run(model, "[ab]{3}!", processors=[only_bbb], max_attempts=6)
    with pytest.raises(GenerationError, match=r"max_depth \(2\)"):
        run(model, "[ab]{3}!", processors=[only_bbb], max_depth=2)
    with pytest.raises(GenerationError, match="no other choice is left"):
        run(model, "a[ab]{2}!", processors=[only_bbb])


@pytest.mark.parametrize("temperature", [0, 1])
def test_nan_logits_are_never_chosen(byte_vocab, temperature):
    model = ScriptedModel(byte_vocab, lambda _: np.where(np.arange(257) == ord("b"), 0, np.nan))
    result = run(model, "[abc]", temperature=temperature)
    assert (result.text, actions(result)) == ("b", [("resample", "nan")])
    with pytest.raises(GenerationError, match="2 of the 3 allowed tokens are NaN"):
        run(model, "[abc]", on_violation="abort")


def test_a_row_of_nan_is_computed_again_and_then_left(byte_vocab):
    wish = wishful_model(byte_vocab, "a1", "b2").script
    glitches = iter([np.nan])
    passing = ScriptedModel(byte_vocab, lambda output: wish(output) + next(glitches, 0))
    lasting = ScriptedModel(byte_vocab, lambda output: wish(output) + (np.nan if output == [97] else 0))
    result = run(passing, "[ab][12]", on_violation="resample")
    assert (result.text, actions(result)) == ("a1", [("recompute", "nan")])
    result = run(lasting, "[ab][12]")
    assert (result.text, actions(result)) == ("b2", [("recompute", "nan"), ("backtrack", "nan")])


def test_a_model_of_nothing_but_nan_ends_in_an_error(byte_vocab):
    with pytest.raises(GenerationError, match="NaN"):
        run(ScriptedModel(byte_vocab, lambda _: np.full(257, np.nan)), "[ab]+")


@pytest.mark.parametrize("width", [200, 300])
def test_logits_may_be_narrower_or_wider_than_the_vocabulary(byte_vocab, width):
    model = ScriptedModel(byte_vocab, lambda _: np.arange(width))
    assert run(model, "[a-c]{2}").text == "cc"


@pytest.mark.parametrize("pattern", ["[a-z ,.]+", None])
def test_a_stop_string_after_a_whole_match_ends_the_output(byte_vocab, pattern):
    result = run(wishful_model(byte_vocab, "one, two. three"), pattern, stop=["never", ". "])
    assert (result.text, result.finish_reason, result.recoveries) == ("one, two", "stop", ())


@pytest.mark.parametrize("policy", RECOVERING)
def test_a_stop_string_inside_the_match_is_steered_around(smol_vocab, policy):
    model = wishful_model(smol_vocab, "<one two>", "<one>")
    result = run(model, "<[a-z ]+>", stop=" ", on_violation=policy, max_attempts=2, max_tokens=8)
    assert re.fullmatch("<one[a-z]*>", result.text)
    assert actions(result) == [("resample", "stop_string")]


def test_a_stop_string_in_forced_text_is_a_dead_end(byte_vocab):
    model = wishful_model(byte_vocab, "red\nrose", "blue")
    assert run(model, "red\nrose|blue", stop="\n").text == "blue"
    for policy in ("abort", "resample"):
        with pytest.raises(
            GenerationError, match=r"stop string '\\n' would cut the match short, after 'red'"
        ):
            run(model, "red\nrose|blue", stop="\n", on_violation=policy)
    with pytest.raises(GenerationError, match="no other choice is left: the stop string"):
        run(model, "red\nrose", stop="\n")


@pytest.mark.parametrize("temperature", [0, 1])
def test_drafts_save_passes_and_change_nothing(byte_vocab, temperature):
    model, pattern = noise_model(byte_vocab), "[a-z]{6}--[a-z]{6}"
    options = {"temperature": temperature, "seed": 1, "drafts": False}
    plain = run(model, pattern, **options)
    known = run(model, pattern, drafter=lambda ids: plain.token_ids[len(ids) - 1 :], **options)
    wrong = run(model, pattern, drafter=lambda _: list(b"ab!"), on_violation="abort", **options)
    assert known.token_ids == wrong.token_ids == plain.token_ids
    assert (known.forward_passes, plain.forward_passes) == (1, 12)
    assert set(actions(wrong)) == {("drop_draft", "refused_token")}


@pytest.mark.parametrize("how", [{"on_violation": "abort"}, {"on_violation": "resample"}, {}, {"beams": 2}])
def test_a_stop_string_becomes_ordinary_text_if_needed(byte_vocab, how):
    model, decoder_options = (
        wishful_model(byte_vocab, "12,34,56"),
        {"stop": ",", "max_tokens": 12, "budget": True, **how},
    )
    grammar = mw.Grammar.from_regex("[0-9]+(,[0-9]+)+")
    with pytest.raises(GenerationError):
        run(model, grammar, **decoder_options)
    decoder = Decoder(model)
    job = decoder.submit(PROMPT, grammar, Options(stop_in_match="if_needed", stream=True, **decoder_options))
    assert "".join(decoder.stream(job)) == job.result().text == "12,34"
    assert "ordinary text" in job.result().recoveries[-1].explanation


def test_a_stop_string_that_can_be_avoided_is_unless_always_allowed(byte_vocab):
    model = wishful_model(byte_vocab, "red\nrose")
    assert run(model, "red\nrose|blue", stop="\n", stop_in_match="if_needed").text == "blue"
    result = run(model, "red\nrose|blue", stop="\n", stop_in_match="always")
    assert (result.text, result.recoveries) == ("red\nrose", ())
