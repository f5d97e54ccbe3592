"""Whether an output meets a limit depends on no cache, and on nothing that differs between processes."""

import random
import subprocess
import sys

import pytest

import maskwright as mw
from tests.reference.generators import crossing_vocabulary
from tests.reference.masks import allowed

AMBIGUOUS = 'root ::= "a" root root | "a" | "b" root | root "b" "a"'
# Its masks are new at each token, and so are splits that other grammars can share.
FROM_THE_END = r"[a-z ]*[aeiou][a-z ]{9}[a-z ]{0,5000}!|[a-z ]*[a-m][a-z ]{12}\?"
SLOW = {
    "ambiguous": (mw.Grammar.from_gbnf, AMBIGUOUS, b"ab", 300),
    "new heads": (mw.Grammar.from_regex, FROM_THE_END, b"aet z", 30),
}


def failure(name, vocab, *, drafts=0, seed=0):
    """The limit that one long output meets, and the step."""
    compile_, source, letters, mean = SLOW[name]
    matcher = mw.Matcher(compile_(source, limits=mw.Limits(max_step_work=60_000, max_mean_work=mean)), vocab)
    rng, bitmask = random.Random(seed), mw.allocate_bitmask(1, vocab.size)
    tokens = [vocab.tokens.index(bytes([letter])) for letter in letters]
    with pytest.raises(mw.LimitError) as caught:  # noqa: PT012
        while matcher.num_steps < 5000:
            matcher.fill_bitmask(bitmask, 0)
            steps = matcher.num_steps
            for _ in range(drafts):
                assert matcher.accept(tokens[0])
            matcher.rollback(drafts)
            assert matcher.accept(rng.choice(tokens) if steps else tokens[0])
    return caught.value.limit, matcher.num_steps


@pytest.mark.parametrize("name", SLOW)
def test_an_output_fails_at_one_step_whatever_is_cached(name):
    vocab = crossing_vocabulary()
    mw.clear_cache()
    cold = failure(name, vocab)
    assert cold[1] > 10
    assert failure(name, vocab) == cold
    failure(name, vocab, seed=1)
    assert failure(name, vocab, drafts=3) == cold
    mw.clear_cache()
    assert failure(name, vocab, drafts=3) == cold


def test_an_output_fails_at_one_step_in_every_process():
    script = f"from {__name__} import *; print([failure(name, crossing_vocabulary()) for name in SLOW])"
    root = __file__.partition("/tests/")[0]
    there = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True, cwd=root
    )
    assert there.stdout.strip() == str([failure(name, crossing_vocabulary()) for name in SLOW])


def test_a_step_that_is_too_dear_stays_so_however_often_it_is_tried():
    grammar = mw.Grammar.from_regex(FROM_THE_END, limits=mw.Limits(max_step_work=60))
    vocab = crossing_vocabulary()
    assert allowed(mw.Matcher(mw.Grammar.from_regex(FROM_THE_END), vocab), vocab)
    for _ in range(100):
        with pytest.raises(mw.LimitError, match="max_step_work"):
            allowed(mw.Matcher(grammar, vocab), vocab)


def test_a_text_that_is_too_dear_stays_so_however_often_it_is_matched():
    grammar = mw.Grammar.from_gbnf(AMBIGUOUS, limits=mw.Limits(max_step_work=600))
    for _ in range(100):
        with pytest.raises(mw.LimitError, match="max_step_work"):
            grammar.matches("a" * 60)
    assert grammar.matches("aaa")
