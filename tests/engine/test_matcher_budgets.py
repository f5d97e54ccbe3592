"""Token budgets, and banned or allowed tokens."""

import json
import random

import jsonschema
import pytest

import maskwright as mw
from tests.reference.generators import crossing_vocabulary
from tests.reference.masks import allowed

END = 256
A, B, C = b"abc"
SCHEMA = {
    "type": "object",
    "properties": {"a": {"type": "string", "minLength": 2}, "e": {"type": "array", "items": {"$ref": "#"}}},
    "required": ["a", "e"],
}


def matcher_of(pattern, vocab, **options):
    return mw.Matcher(mw.Grammar.from_regex(pattern), vocab, **options)


@pytest.mark.parametrize("max_tokens", [0, 1, 5])
def test_too_small_a_budget_says_what_is_needed(max_tokens, byte_vocab):
    with pytest.raises(mw.BudgetError, match="needs 6 tokens") as caught:
        matcher_of("a{5,}", byte_vocab, max_tokens=max_tokens)
    assert caught.value.needed == 6
    assert matcher_of("a{5,}", byte_vocab, max_tokens=6).validate([A] * 5 + [END]) == 6


def test_a_budget_counts_tokens_and_not_bytes():
    vocab = mw.Vocabulary([b"n", b"o", b"maybe", None], eos_token_ids=[3])
    matcher = mw.Matcher(mw.Grammar.from_choice(["no", "maybe"]), vocab, max_tokens=2)
    assert allowed(matcher, vocab) == {2}


def test_masks_are_untouched_until_the_budget_is_near(byte_vocab):
    matcher = matcher_of("a*bc", byte_vocab, max_tokens=6)
    for tokens_left in (6, 5, 4):
        assert allowed(matcher, byte_vocab) == {A, B}
        assert (matcher.tokens_left, matcher.closed_by_budget) == (tokens_left, False)
        assert matcher.accept(A)
    assert allowed(matcher, byte_vocab) == {B}
    assert not matcher.accept(A)
    assert all(map(matcher.accept, [B, C, END]))
    assert (matcher.tokens_left, matcher.closed_by_budget) == (0, True)
    matcher.rollback(4)
    assert allowed(matcher, byte_vocab) == {A, B}
    assert (matcher.tokens_left, matcher.closed_by_budget) == (4, False)


def test_an_output_that_just_fits_was_not_closed_by_the_budget(byte_vocab):
    matcher = matcher_of("abc", byte_vocab, max_tokens=4)
    for token in (A, B, C, END):
        assert allowed(matcher, byte_vocab) == {token}
        assert matcher.accept(token)
    assert not matcher.closed_by_budget


def test_accept_bytes_costs_no_budget_but_must_leave_a_way_to_end(byte_vocab):
    matcher = matcher_of("a*(bccc)?", byte_vocab, max_tokens=3)
    assert matcher.accept_bytes(b"a" * 50)
    assert not matcher.accept_bytes(b"b")
    assert matcher.accept_bytes(b"bc")
    assert matcher.tokens_left == 3


@pytest.mark.parametrize("max_tokens", [None, 2**31, 2**70])
def test_an_endless_budget_changes_nothing(max_tokens, byte_vocab):
    assert allowed(matcher_of("a*", byte_vocab, max_tokens=max_tokens), byte_vocab) == {A, END}


@pytest.mark.parametrize("banned", [b"", b" \n\t\r0123"])
def test_random_sampling_under_a_budget_gives_a_valid_document(banned):
    vocab, grammar, rng = crossing_vocabulary(), mw.Grammar.from_json_schema(SCHEMA), random.Random(0)
    with pytest.raises(mw.BudgetError) as caught:
        mw.Matcher(grammar, vocab, max_tokens=1, banned_token_ids=banned)
    for spare in (0, 1, 3, 10, 25):
        budget = caught.value.needed + spare
        matcher, tokens = mw.Matcher(grammar, vocab, max_tokens=budget, banned_token_ids=banned), []
        while not matcher.is_finished:
            tokens.append(rng.choice(sorted(allowed(matcher, vocab))))
            assert matcher.accept(tokens[-1])
        assert len(tokens) <= budget
        assert not set(tokens) & set(banned)
        jsonschema.validate(json.loads(vocab.decode(tokens[:-1])), SCHEMA)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"banned_token_ids": [A]}, {B, C, END}),
        ({"allowed_token_ids": [A, ord("z"), END]}, {A, END}),
        ({"allowed_token_ids": [A, B, END], "banned_token_ids": [A, A]}, {B, END}),
    ],
)
def test_bans_narrow_the_mask_of_that_matcher_alone(options, expected, byte_vocab):
    matcher = matcher_of("[abc]*", byte_vocab, **options)
    assert allowed(matcher, byte_vocab) == allowed(matcher.fork(), byte_vocab) == expected
    assert {token for token in range(byte_vocab.size) if matcher.validate([token])} == expected
    assert allowed(matcher_of("[abc]*", byte_vocab), byte_vocab) == {A, B, C, END}


def test_one_of_several_end_tokens_can_be_banned():
    vocab = mw.Vocabulary([b"a", None, None], eos_token_ids=[1, 2])
    matcher = matcher_of("a*", vocab, banned_token_ids=[1])
    assert allowed(matcher, vocab) == {0, 2}
    assert not matcher.accept(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"banned_token_ids": [END]}, "every end token is banned"),
        ({"allowed_token_ids": [A, B, C]}, "every end token is banned"),
        ({"allowed_token_ids": []}, "every end token is banned"),
        ({"banned_token_ids": [C]}, "no valid output can be written"),
        ({"allowed_token_ids": [A, B, END]}, "no valid output can be written"),
        ({"banned_token_ids": [C], "max_tokens": 50}, "no valid output can be written"),
    ],
)
def test_a_conflict_is_found_up_front(options, message, byte_vocab):
    with pytest.raises(mw.GrammarError, match=message):
        matcher_of("a*bc", byte_vocab, **options)


def test_a_budget_plans_around_a_ban(byte_vocab):
    with pytest.raises(mw.BudgetError) as caught:
        matcher_of("a|bcc", byte_vocab, max_tokens=3, banned_token_ids=[A])
    assert caught.value.needed == 4
    matcher = matcher_of("ba|ccc", byte_vocab, max_tokens=9, banned_token_ids=[A])
    assert allowed(matcher, byte_vocab) == {C}


def test_a_budget_avoids_a_branch_that_needs_a_banned_special_token():
    vocab = mw.Vocabulary(
        [*(bytes([byte]) for byte in range(256)), None, None],
        eos_token_ids=[END],
        special_tokens={"<s>": 257},
    )
    grammar = mw.Grammar.from_gbnf('root ::= "a" <s> | "b" | "c" (<s> | "ccc")')
    assert allowed(mw.Matcher(grammar, vocab, max_tokens=20), vocab) == {A, B, C}
    assert allowed(mw.Matcher(grammar, vocab, max_tokens=20, banned_token_ids=[257]), vocab) == {B, C}
    assert allowed(mw.Matcher(grammar, vocab, max_tokens=4, banned_token_ids=[257]), vocab) == {B}


@pytest.mark.parametrize("dear", [{"type": "string", "minLength": 30}, {"$ref": "#"}])
def test_a_plan_passes_a_dear_key_that_begins_the_needed_one(dear, byte_vocab):
    schema = {"type": "object", "properties": {"a": dear, "ab": {"type": "null"}}, "required": ["ab"]}
    shortest = b'{"ab":null}'
    matcher = mw.Matcher(mw.Grammar.from_json_schema(schema), byte_vocab, max_tokens=len(shortest) + 1)
    for token in [*shortest, END]:
        assert allowed(matcher, byte_vocab) == {token}
        assert matcher.accept(token)


@pytest.mark.parametrize(("max_tokens", "fits"), [(8, False), (9, True)])
def test_a_plan_does_not_repeat_a_key_that_the_same_token_closed(max_tokens, fits):
    vocab = mw.Vocabulary([*(bytes([byte]) for byte in range(256)), None, b'":1,"'], eos_token_ids=[END])
    grammar = mw.Grammar.from_json_schema({"type": "object", "additionalProperties": {"const": 1}})
    matcher = mw.Matcher(grammar, vocab, max_tokens=max_tokens)
    assert all(map(matcher.accept, b'{"'))
    assert (257 in allowed(matcher, vocab)) == fits
    assert matcher.accept(257) == fits


@pytest.mark.parametrize(
    ("patterns", "key"), [(["hipchat", "github", "slack", ".*"], "my github"), (["^.{6}é$"], "resumeé")]
)
def test_keys_with_very_many_beginnings_leave_a_llama_answer_alone(patterns, key, llama_vocab):
    value = {"type": "object", "properties": {"enabled": {"type": "boolean"}}, "required": ["enabled"]}
    schema = {
        "type": "object",
        "patternProperties": dict.fromkeys(patterns, value),
        "additionalProperties": False,
    }
    grammar = mw.Grammar.from_json_schema(schema, limits=mw.Limits(max_step_work=300_000))
    tokens = llama_vocab.encode(json.dumps({key: {"enabled": True}}, ensure_ascii=False))
    matcher = mw.Matcher(grammar, llama_vocab, max_tokens=len(tokens) + 3)
    assert matcher.validate([*tokens, *llama_vocab.eos_token_ids]) == len(tokens) + 1
