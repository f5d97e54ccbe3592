import pickle

import numpy as np
import pytest

import maskwright as mw


def allowed(matcher):
    bitmask = mw.allocate_bitmask(1, matcher.vocab.size)
    matcher.fill_bitmask(bitmask)
    return np.flatnonzero(np.unpackbits(bitmask.view(np.uint8), bitorder="little")).tolist()


def test_duplicates_are_all_allowed_and_an_empty_token_never_is():
    vocab = mw.Vocabulary([b"a", b"", b"a", b"b", None], eos_token_ids=[4])
    assert allowed(mw.Matcher(mw.Grammar.from_regex("a+"), vocab)) == [0, 2]


def test_end_tokens_and_named_tokens_do_not_pass_as_their_text():
    vocab = mw.Vocabulary([b"x", b"<a>", b"<b>", b"<c>"], eos_token_ids=[2, 1, 2], special_tokens={"<c>": 3})
    assert vocab.eos_token_ids == (2, 1)
    matcher = mw.Matcher(mw.Grammar.from_regex(".+"), vocab)
    assert allowed(matcher) == [0]
    assert matcher.accept(0)
    assert allowed(matcher) == [0, 1, 2]


def test_without_a_tokenizer_text_takes_the_fewest_tokens():
    vocab = mw.Vocabulary([b"a", b"ab", b"bcd", b"c", b"d", None], eos_token_ids=[5])
    assert vocab.encode("abcd") == [0, 2]
    assert vocab.decode([0, 5, 2]) == b"abcd"
    with pytest.raises(ValueError, match="decode to b'x'"):
        vocab.encode("x")


def test_a_pickled_vocabulary_keeps_its_tokenizer(smol_vocab):
    twin = pickle.loads(pickle.dumps(smol_vocab))
    assert (twin.tokens, twin.eos_token_ids) == (smol_vocab.tokens, smol_vocab.eos_token_ids)
    assert twin.special_tokens == smol_vocab.special_tokens
    text = "unbelievably antidisestablishmentarian"
    assert twin.encode(text) == smol_vocab.encode(text) != smol_vocab._native.tokenize(text.encode())


@pytest.mark.parametrize(
    ("tokens", "ends", "error", "message"),
    [
        ([], [], ValueError, "from 1 to"),
        ([b"a", "b"], [], TypeError, r"tokens\[1\] must be bytes or None, not str"),
        ([b"a"], [1], ValueError, "token id 1 is outside"),
        ([b"a"], [-1], ValueError, "token id -1 is outside"),
        ([b"a"], [0.5], TypeError, "integer"),
    ],
)
def test_bad_arguments(tokens, ends, error, message):
    with pytest.raises(error, match=message):
        mw.Vocabulary(tokens, eos_token_ids=ends)
