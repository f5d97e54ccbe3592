"""Budgets keep their promise, and take from a mask only what cannot fit."""

import json
import random

import jsonschema
import pytest

import maskwright as mw
from tests.reference.generators import crossing_vocabulary
from tests.reference.masks import allowed

INTEGERS = {"type": "array", "items": {"type": "integer"}}
STRINGS = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
PADDED = {
    "a needed string": {**STRINGS, "contains": {"const": "Base"}},
    "two of a kind": {**STRINGS, "contains": {"pattern": "^e"}, "minContains": 2, "maxContains": 3},
    "lists": {"type": "array", "items": INTEGERS, "uniqueItems": True, "minItems": 3},
    "strings": {**STRINGS, "minItems": 4},
    "ranking": {
        "type": "array",
        "items": {"type": "integer", "minimum": 1, "maximum": 12},
        "uniqueItems": True,
        "minItems": 12,
    },
    "keys": {"type": "object", "properties": {"a": {"type": "null"}}, "minProperties": 4},
    "short keys": {"type": "object", "propertyNames": {"minLength": 2, "maxLength": 5}, "minProperties": 3},
    "long text": {"type": "string", "pattern": "e.*a", "minLength": 40},
    "accented keys": {"type": "object", "propertyNames": {"pattern": "^.{3}é$"}, "minProperties": 3},
    "pattern": {"type": "string", "pattern": "^[a-z ]*e[0-9]+$", "minLength": 12, "maxLength": 300},
}


def needed(grammar, vocab, **options):
    with pytest.raises(mw.BudgetError) as caught:
        mw.Matcher(grammar, vocab, max_tokens=0, **options)
    return caught.value.needed


def follow(matcher, vocab, tokens):
    bitmask = mw.allocate_bitmask(1, vocab.size)
    for token in [*tokens, vocab.eos_token_ids[0]]:
        matcher.fill_bitmask(bitmask, 0)
        assert bitmask[0, token // 32] >> token % 32 & 1
        assert matcher.accept(token)


def sample(matcher, vocab, rng, checked):
    tokens = []
    while not matcher.is_finished:
        mask = allowed(matcher, vocab)
        assert all(matcher.validate([token]) == (token in mask) for token in checked)
        short = [token for token in mask if len(vocab.tokens[token] or b"") < 3]
        tokens.append(rng.choice(sorted(short if short and rng.random() < 0.7 else mask)))
        assert matcher.accept(tokens[-1])
    return tokens


@pytest.mark.parametrize("name", PADDED)
def test_any_walk_ends_within_the_budget_and_accept_takes_just_the_mask(name):
    vocab, rng, grammar = crossing_vocabulary(), random.Random(0), mw.Grammar.from_json_schema(PADDED[name])
    for spare in (0, 1, 2, 3, 5, 9):
        budget = needed(grammar, vocab) + spare
        tokens = sample(
            mw.Matcher(grammar, vocab, max_tokens=budget), vocab, rng, range(spare, vocab.size, 7)
        )
        assert len(tokens) <= budget
        jsonschema.validate(json.loads(vocab.decode(tokens[:-1])), PADDED[name])


@pytest.mark.parametrize("name", PADDED)
def test_llama_walks_end_within_the_budget(name, llama_vocab):
    rng, grammar = random.Random(0), mw.Grammar.from_json_schema(PADDED[name])
    budget = needed(grammar, llama_vocab) + 4
    tokens = sample(mw.Matcher(grammar, llama_vocab, max_tokens=budget), llama_vocab, rng, range(300))
    assert len(tokens) <= budget
    jsonschema.validate(json.loads(llama_vocab.decode(tokens[:-1])), PADDED[name])


def test_a_token_is_refused_after_which_no_distinct_item_fits(llama_vocab):
    grammar, tokens = mw.Grammar.from_json_schema(PADDED["lists"]), llama_vocab.encode("[[1, 2, 3],[0],[2")
    matcher = mw.Matcher(grammar, llama_vocab, max_tokens=13)
    for token in tokens[: matcher.validate(tokens)]:
        assert matcher.accept(token)
    assert matcher.num_steps < len(tokens)
    sample(matcher, llama_vocab, random.Random(0), [])
    assert matcher.num_steps <= 13


@pytest.mark.parametrize("banned_everywhere", [False, True])
def test_a_ban_leaves_the_mask_and_accept_in_agreement(banned_everywhere):
    vocab, grammar = (
        crossing_vocabulary(),
        mw.Grammar.from_json_schema({"type": "array", "uniqueItems": True}),
    )
    banned = [
        i
        for i, text in enumerate(vocab.tokens)
        if text == b"}" or (banned_everywhere and b"}" in (text or b""))
    ]
    matcher = mw.Matcher(grammar, vocab, max_tokens=40, banned_token_ids=banned)
    assert matcher.accept(ord("["))
    assert allowed(matcher, vocab) == {token for token in range(vocab.size) if matcher.validate([token])}
    assert not banned_everywhere or ord("{") not in allowed(matcher, vocab)


def test_twice_the_room_closes_no_list_of_distinct_strings(llama_vocab):
    tokens = llama_vocab.encode(json.dumps([f"word {letter}" for letter in "abcdefghijklmnopqrst"]))
    grammar = mw.Grammar.from_json_schema({**STRINGS, "minItems": 20})
    matcher = mw.Matcher(grammar, llama_vocab, max_tokens=2 * len(tokens))
    follow(matcher, llama_vocab, tokens)
    assert not matcher.closed_by_budget


@pytest.mark.parametrize("order", ["required", "any"])
def test_many_required_keys_fit_in_just_their_own_tokens(order, llama_vocab):
    value = {f"field_{chr(97 + i % 26)}{i}": i for i in range(30)}
    schema = {"properties": {key: {"type": "integer"} for key in value}, "required": list(value)}
    tokens = llama_vocab.encode(json.dumps(value))
    grammar = mw.Grammar.from_json_schema({"type": "object", **schema}, property_order=order)
    follow(mw.Matcher(grammar, llama_vocab, max_tokens=len(tokens) + 1), llama_vocab, tokens)


def test_a_least_length_is_made_up_with_long_tokens():
    vocab = mw.Vocabulary([*(bytes([byte]) for byte in range(256)), b"x" * 25, None], eos_token_ids=[257])
    assert needed(mw.Grammar.from_json_schema({"type": "string", "minLength": 300}), vocab) == 1 + 12 + 1 + 1


def test_a_token_that_finishes_the_output_inside_free_text_is_kept(llama_vocab):
    tokens = llama_vocab.encode("all is done")
    follow(mw.Matcher(mw.Grammar.from_regex("[a-z ]*done"), llama_vocab, max_tokens=4), llama_vocab, tokens)


@pytest.mark.parametrize(("pattern", "expected"), [("a\x04|b", b"b"), ("a[^a]|b", b"ab")])
def test_a_byte_that_no_token_has_is_planned_around(pattern, expected):
    tokens = [None if byte == 4 else bytes([byte]) for byte in range(256)]
    vocab = mw.Vocabulary(tokens, eos_token_ids=[4])
    assert allowed(mw.Matcher(mw.Grammar.from_regex(pattern), vocab, max_tokens=999), vocab) == set(expected)


def test_a_tight_budget_walks_the_vocabulary_once_for_all_grammars(llama_vocab):
    def write(key):
        grammar = mw.Grammar.from_json_schema({"properties": {key: {"type": "string"}}, "required": [key]})
        tokens = llama_vocab.encode(json.dumps({key: "some words here"}))
        matcher = mw.Matcher(grammar, llama_vocab, max_tokens=len(tokens) + 1)
        follow(matcher, llama_vocab, tokens)
        assert matcher.closed_by_budget
        return llama_vocab._native.stats()

    before, after = write("first"), write("second")
    assert after["nodes_walked"] - before["nodes_walked"] < after["trie_nodes"] / 20


def test_an_item_leaves_room_for_the_one_that_the_array_must_contain(byte_vocab):
    grammar = mw.Grammar.from_json_schema(PADDED["a needed string"])
    matcher = mw.Matcher(grammar, byte_vocab, max_tokens=len('["ab","Base"]') + 1)
    assert all(map(matcher.accept, b'["ab'))
    assert allowed(matcher, byte_vocab) == {ord('"')}


def test_it_does_so_with_tokens_that_cross_items():
    vocab, rng = crossing_vocabulary(), random.Random(0)
    schema = {"type": "array", "uniqueItems": True, "contains": {"const": "Base"}, "maxItems": 5}
    grammar = mw.Grammar.from_json_schema(schema)
    for spare in [*range(7)] * 10:
        budget = needed(grammar, vocab) + spare
        tokens = sample(mw.Matcher(grammar, vocab, max_tokens=budget), vocab, rng, [])
        assert len(tokens) <= budget
        jsonschema.validate(json.loads(vocab.decode(tokens[:-1])), schema)


def test_a_string_is_not_slow_to_price_while_the_last_needed_value_is_missing(llama_vocab):
    schema = {"type": "array", "uniqueItems": True, "contains": {"type": "boolean"}, "minContains": 2}
    tokens = llama_vocab.encode('[false, "one two three four five six seven eight nine ten", true]')
    grammar = mw.Grammar.from_json_schema(schema)
    follow(mw.Matcher(grammar, llama_vocab, max_tokens=len(tokens) + 2), llama_vocab, tokens)
