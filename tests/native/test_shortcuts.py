"""The quick ways to a mask, on a real vocabulary: they give the plain way's tokens, with little walking."""

import random

import pytest

import maskwright as mw
from maskwright import _core
from tests.reference.masks import allowed

CASES = {
    "a counted run before its least count": (lambda: mw.Grammar.from_regex(r"[^\n]{4,20}\n\n?"), b"ab"),
    "a counted run near its end": (lambda: mw.Grammar.from_regex(r"[а-яё ]{3,20}\.\n"), "я".encode() * 17),
    "text between recursive parts": (
        lambda: mw.Grammar.from_gbnf('root ::= ([^<>] | "<" root ">")+'),
        b"a<b",
    ),
    "words up to a space": (
        lambda: mw.Grammar.from_gbnf('root ::= [^ (]+ (" " | "\\n\\n" | "(" root)'),
        b"a",
    ),
    "part of a script": (lambda: mw.Grammar.from_regex("[^ก-จ\ud7a0-\ud7ff😀]*\n"), b"a"),
    "text without a marker": (lambda: mw.Grammar.text_until("<function"), b"a <"),
    "a far length limit beside an exclusion": (
        lambda: mw.Grammar.from_json_schema({"type": "string", "maxLength": 900, "not": {"pattern": "</x>"}}),
        b'"a <',
    ),
    "an enum without the items so far": (
        lambda: mw.Grammar.from_json_schema(
            {"items": {"enum": ["a", "an", "and", "the", "then", "é", 'q"', "z"]}, "uniqueItems": True}
        ),
        '["an", "the", "then", "é", "q\\"", "'.encode(),
    ),
}


def check_against_bytes(matcher, llama_vocab):
    tokens = allowed(matcher, llama_vocab)
    texts = llama_vocab.tokens
    marked = [i for i, token in enumerate(texts) if token and any(mark in token for mark in b'"\n<>')]
    for token in marked + random.Random(0).sample(range(128_000), 4_000):
        assert (token in tokens) == (_core.valid_length(matcher, texts[token]) == len(texts[token])), texts[
            token
        ]


@pytest.mark.parametrize("name", CASES)
def test_a_shortcut_gives_the_tokens_that_bytes_do(name, llama_vocab):
    make_grammar, text = CASES[name]
    matcher = mw.Matcher(make_grammar(), llama_vocab)
    assert matcher.accept_bytes(text)
    before = llama_vocab._native.stats()
    check_against_bytes(matcher, llama_vocab)
    assert llama_vocab._native.stats()["nodes_walked"] - before["nodes_walked"] < before["trie_nodes"] / 2


def test_a_key_in_more_objects_than_have_shortcuts_stays_within_the_work_limit(llama_vocab):
    kinds = [{"properties": {f"kind{i}": {"const": i}}, "required": [f"kind{i}"]} for i in range(450)]
    grammar = mw.Grammar.from_json_schema({"type": "object", "anyOf": kinds}, property_order="any")
    matcher = mw.Matcher(grammar, llama_vocab)
    assert matcher.accept_bytes(b'{"')
    check_against_bytes(matcher, llama_vocab)


def test_plans_share_their_endings(llama_vocab):
    words = sorted({token.decode() for token in llama_vocab.tokens[:9_000] if token and token.isalpha()})
    grammar = mw.Grammar.from_choice([f"{word}2{word}" for word in words]) + mw.Grammar.from_regex("x{20000}")
    near, far = (mw.Matcher(grammar, llama_vocab, max_tokens=budget) for budget in (4_000, None))
    assert allowed(near, llama_vocab) == allowed(far, llama_vocab)


def test_a_budget_narrows_the_mask_when_planning_runs_out_of_work(llama_vocab):
    keys = {"type": "object", "minProperties": 2, "propertyNames": {"minLength": 9}}
    grammar = mw.Grammar.from_json_schema(keys, limits=mw.Limits(max_step_work=100_000))
    matcher, rng = mw.Matcher(grammar, llama_vocab, max_tokens=24), random.Random(0)
    assert matcher.accept_bytes(b'{"')
    while not matcher.is_finished:
        assert matcher.accept(rng.choice(sorted(allowed(matcher, llama_vocab))))
    assert matcher.num_steps <= 25
