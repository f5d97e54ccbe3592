import itertools
import re

import numpy as np
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, noise_model, wishful_model
from maskwright.decoding import Decoder, GenerationError, Options

END = 5


@pytest.fixture(scope="module")
def tiny():
    return mw.Vocabulary([b"a", b"b", b"c", b"ab", b"bc", None], eos_token_ids=[END])


def search(model, pattern, **options):
    decoder = Decoder(model)
    job = decoder.submit(PROMPT, pattern and mw.Grammar.from_regex(pattern), Options(**options))
    assert "".join(decoder.stream(job)) == job.result().text
    return job.results()


def brute_force(model, pattern, max_tokens, length_penalty):
    """Each valid text with the score of its best tokenization, best first."""
    best = {}
    for length in range(max_tokens):
        for tokens in map(list, itertools.product(range(END), repeat=length)):
            text = model.vocab.decode(tokens).decode()
            if re.fullmatch(pattern, text):
                rows = np.array([model.script(tokens[:i]) for i in range(length + 1)], dtype=float)
                scores = rows - np.log(np.exp(rows).sum(axis=1, keepdims=True))
                score = scores[range(length + 1), [*tokens, END]].sum() / (length + 1) ** length_penalty
                best[text] = max(score, best.get(text, -np.inf))
    return sorted(best.items(), key=lambda item: -item[1])


@pytest.mark.parametrize("length_penalty", [-0.5, 0, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_finds_what_brute_force_finds(tiny, seed, length_penalty):
    model, pattern = noise_model(tiny, seed), "a[abc]*c|b+"
    expected = brute_force(model, pattern, 5, length_penalty)[:5]
    results = search(model, pattern, beams=1000, n_best=5, max_tokens=5, length_penalty=length_penalty)
    assert [result.text for result in results] == [text for text, _ in expected]
    assert [result.score for result in results] == pytest.approx([score for _, score in expected])


def test_beams_beat_greedy_choices(tiny):
    wins = 0
    for seed in range(10):
        model = noise_model(tiny, seed)
        scores = dict(brute_force(model, "[abc]{3}", 4, 0))
        [greedy], [beamed] = (search(model, "[abc]{3}", beams=n, length_penalty=0) for n in (1, 4))
        wins += np.sign(scores[beamed.text] - scores[greedy.text])
    assert wins >= 3


def test_other_splits_of_one_text_do_not_crowd_out_the_rest(smol_vocab):
    model = noise_model(smol_vocab)
    results = search(model, "positive|negative|unknown", beams=3, n_best=3)
    assert sorted(result.text for result in results) == ["negative", "positive", "unknown"]


def test_there_may_be_fewer_outputs_than_were_asked_for(tiny):
    assert {result.text for result in search(noise_model(tiny), "ab|c", beams=8, n_best=8)} == {"ab", "c"}


def test_every_beam_closes_within_the_budget(byte_vocab):
    model = wishful_model(byte_vocab, "(" + "a" * 50 + ")")
    results = search(model, r"\(a{3,}\)", beams=3, n_best=3, max_tokens=9, budget=True)
    assert [result.text for result in results][:1] == ["(aaaaaa)"]
    assert results[0].finish_reason == "budget"
    with pytest.raises(GenerationError, match=r"max_tokens \(4\) came before"):
        search(model, r"\(a{3,}\)", beams=3, max_tokens=4)


def test_beams_obey_the_validator_and_stop_strings(byte_vocab):
    model, pattern = wishful_model(byte_vocab, "a b", "c", "d"), "a b|c|d"
    [result] = search(model, pattern, beams=3, stop=" ", validator=lambda text: text != "c")
    assert result.text == "d"
    assert {recovery.cause for recovery in result.recoveries} == {"stop_string", "validator"}
    with pytest.raises(GenerationError, match="none of the 3 beams ended validly: the validator"):
        search(model, pattern, beams=3, validator=lambda _: False)


def test_beams_need_no_grammar(byte_vocab):
    model = wishful_model(byte_vocab, "free text")
    assert search(model, None, beams=2, max_tokens=20)[0].text == "free text"
    [cut] = search(model, None, beams=2, max_tokens=4)
    assert (cut.text, cut.finish_reason) == ("free", "length")
