"""`closed_by_budget` depends on the accepted tokens alone. It is compared with masks that have no budget."""

import random

import pytest

import maskwright as mw
from maskwright import _core
from maskwright.ir.nodes import Alt, Chars, Repeat, Seq, literal
from tests.reference.generators import crossing_vocabulary, native_matcher
from tests.reference.masks import allowed

END = 256
A, B, C = b"abc"
FAR = 10_000
RECORD = {
    "type": "object",
    "properties": {"a": {"type": "string"}, "e": {"type": "array", "items": {"type": "integer"}}},
    "required": ["a"],
}
GRAMMARS = {
    "record": lambda: mw.Grammar.from_json_schema(RECORD),
    "unique": lambda: mw.Grammar.from_json_schema({"type": "array", "uniqueItems": True, "maxItems": 3}),
    "digits": lambda: mw.Grammar.from_regex("[0-9]{1,4}"),
    "branches": lambda: mw.Grammar.from_regex(r"(a|tea|eeeee\}){1,3}"),
    "brackets": lambda: mw.Grammar.from_lark('start: "a" | "[" start "]" | "{" start "}"'),
}


def needed(grammar, vocab, **options):
    with pytest.raises(mw.BudgetError) as caught:
        mw.Matcher(grammar, vocab, max_tokens=0, **options)
    return caught.value.needed


def sample_with_marks(budgeted, unbudgeted, vocab, rng):
    """Samples an output. Each token comes with whether the two masks have differed up to there."""
    steps, has_lost = [], False
    while not budgeted.is_finished:
        mask = allowed(budgeted, vocab)
        is_narrowed = bool(allowed(unbudgeted, vocab) - mask)
        assert _core.budget_narrows_mask(budgeted) == is_narrowed
        has_lost |= is_narrowed
        closers = [token for token in mask if vocab.tokens[token] in (None, b'"', b"]", b"}")]
        token = rng.choice(sorted(closers if closers and rng.random() < 0.6 else mask))
        assert budgeted.accept(token)
        assert unbudgeted.accept(token)
        assert budgeted.closed_by_budget == has_lost
        steps.append((token, has_lost))
    return steps


@pytest.mark.parametrize("bans_brace", [False, True])
@pytest.mark.parametrize("name", ["unique", "digits", "branches", "brackets"])
def test_the_mark_is_set_just_where_the_masks_differ(name, bans_brace):
    vocab, rng, grammar = crossing_vocabulary(), random.Random(0), GRAMMARS[name]()
    banned = [i for i, text in enumerate(vocab.tokens) if bans_brace and b"}" in (text or b"")]
    least, outcomes = needed(grammar, vocab, banned_token_ids=banned), set()
    for budget in [*range(least, least + 6), 40] * 3:
        # Any budget removes the dead ends that a ban makes, so a far one stands in for none.
        unbudgeted = mw.Matcher(grammar, vocab, max_tokens=FAR if banned else None, banned_token_ids=banned)
        budgeted = mw.Matcher(grammar, vocab, max_tokens=budget, banned_token_ids=banned)
        outcomes.add(sample_with_marks(budgeted, unbudgeted, vocab, rng)[-1][1])
        assert not unbudgeted.closed_by_budget
    assert outcomes == {False, True}


@pytest.mark.parametrize("name", GRAMMARS)
def test_a_matcher_that_fills_no_mask_agrees_through_drafts_and_forks(name):
    vocab, rng, grammar = crossing_vocabulary(), random.Random(1), GRAMMARS[name]()
    # With a vocabulary of its own, the follower shares no cache with the matcher that filled the masks.
    other_vocab = mw.Vocabulary(vocab.tokens, eos_token_ids=vocab.eos_token_ids)
    bitmask, least = mw.allocate_bitmask(4, vocab.size), needed(grammar, vocab)
    for budget in range(least, least + 12):
        budgeted = mw.Matcher(grammar, vocab, max_tokens=budget)
        steps = sample_with_marks(budgeted, mw.Matcher(grammar, vocab), vocab, rng)
        follower = mw.Matcher(grammar, other_vocab, max_tokens=budget)
        drafter = mw.Matcher(grammar, vocab, max_tokens=budget)
        for place, (token, is_closed) in enumerate(steps):
            drafts, was_closed = [draft for draft, _ in steps[place : place + 3]], drafter.closed_by_budget
            mw.fill_bitmasks([drafter], bitmask, rows=[0], drafts=[drafts])
            assert all(map(drafter.accept, drafts))
            drafter.rollback(len(drafts))
            assert drafter.closed_by_budget == was_closed
            follower = follower.fork()
            assert follower.accept(token)
            assert drafter.accept(token)
            assert follower.closed_by_budget == drafter.closed_by_budget == is_closed


def test_a_fill_or_a_refused_token_does_not_set_it(byte_vocab):
    matcher = mw.Matcher(mw.Grammar.from_regex("a*b"), byte_vocab, max_tokens=2)
    assert allowed(matcher, byte_vocab) == {B}
    assert not matcher.accept(A)
    assert matcher.validate([B, END]) == 2
    assert not matcher.closed_by_budget


def test_an_end_token_that_the_budget_forced_sets_it(byte_vocab):
    matcher = mw.Matcher(mw.Grammar.from_regex("[0-9]+"), byte_vocab, max_tokens=2)
    assert matcher.accept(ord("1"))
    assert not matcher.closed_by_budget
    assert matcher.accept(END)
    assert matcher.closed_by_budget
    matcher.rollback()
    assert not matcher.closed_by_budget


def test_accept_bytes_keeps_it_and_never_sets_it(byte_vocab):
    matcher = mw.Matcher(mw.Grammar.from_regex("(a*b){2}"), byte_vocab, max_tokens=3)
    assert matcher.accept_bytes(b"aa")
    assert not matcher.closed_by_budget
    assert matcher.accept(B)
    assert matcher.accept_bytes(b"a")
    assert matcher.closed_by_budget
    matcher.rollback(2)
    assert not matcher.closed_by_budget


def test_it_outlasts_flushes_of_the_automaton(byte_vocab):
    # The long branch is out of reach from the first token on. Every later token makes a new state.
    root = Alt([Repeat(literal("c"), 900, 900), Seq([literal("a"), Repeat(Chars([(A, B)]), 0, 400)])])
    matcher = native_matcher(Seq([literal("b"), root]), byte_vocab, max_tokens=500, state_bytes=0)
    assert matcher.accept(B)
    assert not matcher.closed_by_budget
    for _ in range(400):
        assert matcher.accept(A)
        assert matcher.closed_by_budget
    matcher.rollback(399)
    assert matcher.closed_by_budget
    matcher.rollback()
    assert not matcher.closed_by_budget


@pytest.mark.parametrize("budget", [2, 3, FAR])
def test_a_dead_end_that_a_ban_makes_does_not_set_it(budget, byte_vocab):
    grammar = mw.Grammar.from_regex("a(b{40}c)?|b{40}c")
    matcher = mw.Matcher(grammar, byte_vocab, max_tokens=budget, banned_token_ids=[C])
    for token in (A, END):
        assert allowed(matcher, byte_vocab) == {token}
        assert matcher.accept(token)
    assert not matcher.closed_by_budget


def test_tokens_that_natural_spelling_removes_anyway_do_not_set_it(smol_vocab):
    tokens = [*smol_vocab.encode("positive"), smol_vocab.eos_token_ids[0]]
    grammar = mw.Grammar.from_choice(["positive", "negative"])
    for is_natural in (True, False):
        matcher = mw.Matcher(grammar, smol_vocab, max_tokens=len(tokens), natural_spelling=is_natural)
        assert all(map(matcher.accept, tokens))
        assert matcher.closed_by_budget != is_natural
