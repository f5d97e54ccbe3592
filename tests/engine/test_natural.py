import gc
import pickle
import weakref

import numpy as np
import pytest

import maskwright as mw
from maskwright.cache.compilation import compilation_of
from maskwright.engine.matcher import allows_leading_space

LABELS = ["positive", "negative", "Dermatology"]


@pytest.fixture(scope="module")
def sentencepiece_vocab(mistral_files):
    return mw.Vocabulary.from_pretrained(mistral_files / "tokenizer.model.v1")


def allowed(matcher):
    bitmask = mw.allocate_bitmask(1, matcher.vocab.size)
    matcher.fill_bitmask(bitmask)
    bits = np.unpackbits(bitmask.view(np.uint8), count=matcher.vocab.size, bitorder="little")
    return set(np.flatnonzero(bits).tolist())


def outputs(matcher):
    """Every sequence of tokens that the masks lead through."""
    for token in allowed(matcher):
        if token in matcher.eos_token_ids:
            yield ()
        else:
            after = matcher.fork()
            assert after.accept(token)
            yield from ((token, *rest) for rest in outputs(after))


def test_choices_are_written_in_the_tokenizer_s_own_tokens(smol_vocab):
    matcher = mw.Matcher(mw.Grammar.from_choice(LABELS, for_writing=True), smol_vocab, max_tokens=20)
    assert set(outputs(matcher)) == {tuple(smol_vocab.encode(label)) for label in LABELS}
    assert not matcher.closed_by_budget


def test_a_plain_matcher_stays_exact(smol_vocab):
    (letter,) = smol_vocab.encode("n")
    plain, writing = (mw.Grammar.from_choice(LABELS, for_writing=on) for on in (False, True))
    assert letter in allowed(mw.Matcher(plain, smol_vocab))
    assert letter in allowed(mw.Matcher(writing, smol_vocab, natural_spelling=False))
    assert letter not in allowed(mw.Matcher(plain, smol_vocab, natural_spelling=True))


def test_an_enum_inside_a_document_is_held_too(smol_vocab):
    schema = {"type": "array", "items": {"anyOf": [{"enum": LABELS}, {"type": "null"}]}}
    matcher = mw.Matcher(mw.Grammar.from_json_schema(schema, for_writing=True), smol_vocab)
    assert matcher.accept_bytes(b'["')
    assert allowed(matcher) == {smol_vocab.encode(label)[0] for label in LABELS}


def test_free_text_beside_an_enum_is_not_narrowed(smol_vocab):
    schema = {"anyOf": [{"enum": LABELS}, {"type": "string", "pattern": "^n[a-z]*$"}]}
    matcher = mw.Matcher(mw.Grammar.from_json_schema(schema, for_writing=True), smol_vocab)
    assert matcher.accept_bytes(b'"')
    assert smol_vocab.encode("n")[0] in allowed(matcher)


@pytest.mark.parametrize(
    "labels", [["a", "ab", "abc", ""], ["naïve", "日本語", "🙂 ok"], ["yes.", "no!", "x" * 3]], ids=str
)
def test_no_label_is_lost(smol_vocab, sentencepiece_vocab, labels):
    for vocab in (smol_vocab, sentencepiece_vocab):
        matcher = mw.Matcher(mw.Grammar.from_choice(labels, for_writing=True), vocab)
        assert {vocab.decode(tokens).decode().removeprefix(" ") for tokens in outputs(matcher)} == set(labels)


def test_a_label_whose_token_is_banned_can_be_written_in_other_tokens(smol_vocab):
    grammar = mw.Grammar.from_choice(["yes", "no"], for_writing=True)
    matcher = mw.Matcher(grammar, smol_vocab, banned_token_ids=smol_vocab.encode("no"))
    assert {smol_vocab.decode(tokens) for tokens in outputs(matcher)} == {b"yes", b"no"}


@pytest.mark.parametrize(
    ("kind", "source", "text"),
    [
        ("choice", LABELS, "positive"),
        ("regex", "[a-z]+", "positive"),
        ("gbnf", 'root ::= "SELECT " [0-9]', "SELECT 1"),
        ("json_schema", {"type": "object"}, '{"a": 1}'),
    ],
)
def test_sentencepiece_may_start_with_its_dummy_space(sentencepiece_vocab, kind, source, text):
    make = getattr(mw.Grammar, f"from_{kind}")
    matcher = mw.Matcher(make(source, for_writing=True), sentencepiece_vocab, max_tokens=40)
    assert allows_leading_space(matcher)
    assert matcher.explain("  ") is not None
    for token in sentencepiece_vocab.encode(" " + text):
        assert token in allowed(matcher)
        assert matcher.accept(token)
    assert matcher.is_complete
    assert not mw.Matcher(make(source), sentencepiece_vocab).accept_bytes(b" ")


def test_a_space_that_is_the_grammar_s_own_is_kept(sentencepiece_vocab, smol_vocab):
    assert not allows_leading_space(
        mw.Matcher(mw.Grammar.from_regex(" ?a", for_writing=True), sentencepiece_vocab)
    )
    assert not allows_leading_space(mw.Matcher(mw.Grammar.from_regex("a", for_writing=True), smol_vocab))


def test_it_survives_composing_and_pickling(sentencepiece_vocab):
    grammar = "label:" + mw.Grammar.from_choice(LABELS, for_writing=True)
    grammar, vocab = pickle.loads(pickle.dumps((grammar, sentencepiece_vocab)))
    assert allows_leading_space(mw.Matcher(grammar, vocab))


def test_nothing_is_kept_for_a_grammar_that_is_gone(sentencepiece_vocab):
    grammar = mw.Grammar.from_regex("gone+", for_writing=True)
    mw.Matcher(grammar, sentencepiece_vocab)
    inside = weakref.ref(compilation_of(grammar))
    del grammar
    gc.collect()
    assert inside() is None
