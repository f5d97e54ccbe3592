import random

import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, ScriptedModel, noise_model, wishful_model
from maskwright.decoding import Decoder, GenerationError, Options


def start(model, pattern, **options):
    decoder = Decoder(model)
    return decoder, decoder.submit(PROMPT, mw.Grammar.from_regex(pattern), Options(**options))


def test_jobs_join_a_running_batch_and_get_what_they_would_alone(byte_vocab):
    requests = [
        (mw.Grammar.from_regex("[a-z]{12}"), Options(temperature=1, seed=3)),
        (None, Options(max_tokens=6)),
        (mw.Grammar.from_regex("[0-9]{4}"), Options(beams=3)),
    ]
    alone = [Decoder(noise_model(byte_vocab)).run(PROMPT, *request) for request in requests]
    model = noise_model(byte_vocab)
    decoder, jobs = Decoder(model), []
    for request in requests:
        jobs.append(decoder.submit(PROMPT, *request))
        assert decoder.step() == jobs
    while decoder.step():
        pass
    assert [job.result() for job in jobs] == alone
    assert (len(model.batches), max(model.batches), len(decoder)) == (12, 5, 0)


def test_one_job_fails_alone(byte_vocab):
    decoder, good = start(noise_model(byte_vocab), "[ab]")
    bad = decoder.submit(PROMPT, None, Options(processors=[lambda ids, logits: logits[:5]]))
    decoder.step()
    assert good.result().text in ("a", "b")
    with pytest.raises(ValueError, match="a processor must return logits of shape"):
        bad.result()


def test_a_fault_of_the_model_ends_its_jobs(byte_vocab):
    decoder, job = start(ScriptedModel(byte_vocab, lambda _: 1.0), "[ab]", drafts=False)
    assert decoder.step() == [job]
    assert "returned logits of shape (1,)" in str(job.error)
    assert decoder.step() == []


def test_a_cancelled_job_runs_no_further(byte_vocab):
    model = wishful_model(byte_vocab, "abcdefgh")
    decoder, job = start(model, "[a-z]{8}", on_violation="resample")
    stream = decoder.stream(job)
    assert next(stream) == "a"
    with pytest.raises(RuntimeError, match="not done"):
        job.result()
    stream.close()
    decoder.step()
    assert (job.result().text, job.result().finish_reason, model.batches) == ("a", "cancelled", [1])


def test_streaming_shows_whole_characters_and_no_part_of_a_stop_string(byte_vocab):
    model = wishful_model(byte_vocab, "日🦊<b<end>x")
    decoder, job = start(model, ".*", stop="<end>", on_violation="resample")
    assert list(decoder.stream(job)) == ["日", "🦊", "<b"]


def test_streaming_lags_by_the_depth_of_backtracking(byte_vocab):
    text = "abcdefghijkl"
    decoder, job = start(wishful_model(byte_vocab, text), "[a-z]{12}", stream=True)
    assert list(decoder.stream(job)) == ["a", "b", "c", "defghijkl"]
    decoder, job = start(wishful_model(byte_vocab, text), "[a-z]{12}", stream=True, validator=str)
    assert list(decoder.stream(job)) == [text]


def test_streaming_never_takes_text_back(byte_vocab):
    rewinds = finished = 0
    for seed in range(150):

        def dead_ends(ids, logits, seed=seed):
            return logits - np.inf if random.Random(f"{seed}{ids}").random() < 0.25 else logits

        options = {"processors": [dead_ends], "max_depth": 1 + seed % 4, "stop": "aé", "max_attempts": 500}
        validator = (lambda text: not text.endswith("b")) if seed % 3 == 0 else None
        decoder, job = start(noise_model(byte_vocab, seed), "[abcé]{12}", validator=validator, **options)
        shown = ""
        while decoder.step():
            shown += job.read()
        outcome = job.error or job.result()
        if job.error:
            assert isinstance(job.error, GenerationError)
            assert job.error.text.startswith(shown)
        else:
            assert shown == outcome.text
            finished += 1
        rewinds += sum(recovery.action in ("backtrack", "redo") for recovery in outcome.recoveries)
    assert finished > 20
    assert rewinds > 150


def test_the_context_limits_the_output(byte_vocab):
    model = wishful_model(byte_vocab, "[" + "a" * 30 + "]")
    model.max_length = 8
    grammar = mw.Grammar.from_regex(r"\[a*\]")
    for max_tokens in (None, 100):
        assert (
            Decoder(model).run(PROMPT, grammar, Options(max_tokens=max_tokens, budget=True)).text == "[aaaa]"
        )
    with pytest.raises(ValueError, match="fill the model's context of 8"):
        Decoder(model).submit(PROMPT * 8, grammar)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        ([], {}, "the prompt is empty"),
        ([257], {}, "the prompt has a token id outside"),
        ([-1], {}, "the prompt has a token id outside"),
        (PROMPT, {"logit_bias": {257: 1}}, "logit_bias has a token id outside"),
        (PROMPT, {"max_tokens": None}, "max_tokens must be given"),
    ],
)
def test_a_bad_request_is_refused_at_once(byte_vocab, prompt, options, message):
    with pytest.raises(ValueError, match=message):
        Decoder(noise_model(byte_vocab)).submit(prompt, None, Options(**options))


def test_a_budget_that_nothing_fits_is_refused_at_once(byte_vocab):
    with pytest.raises(mw.BudgetError) as caught:
        start(noise_model(byte_vocab), "[a-z]{9}", max_tokens=5, budget=True)
    assert caught.value.needed == 10


def test_special_tokens_appear_by_name_only_where_the_grammar_asks_for_them():
    vocab = mw.Vocabulary([b"a", None, None], eos_token_ids=[2], special_tokens={"<sep>": 1, "</s>": 2})
    model = ScriptedModel(vocab, lambda output: np.eye(3)[len(output)])
    grammar = mw.Grammar.from_regex("a") + mw.Grammar.token("<sep>")
    asked, free = Decoder(model).run(PROMPT, grammar), Decoder(model).run(PROMPT, None)
    assert asked.token_ids == free.token_ids == (0, 1, 2)
    assert (asked.text, free.text) == ("a<sep>", "a")
