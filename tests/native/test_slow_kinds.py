"""Heads that are new at every token, outputs that outlive an automaton, and the limit on their work."""

import itertools
import json
import random
import re

import pytest

import maskwright as mw
from maskwright import _core
from maskwright.cache.compilation import compilation_of
from maskwright.ir import program
from tests.reference.generators import native_matcher
from tests.reference.masks import allowed

WORDS = ["river", "bridge", "castle", "forest", "winter", "garden", "window", "market", "silver", "harbor"]
PROSE = (
    "The old mill stands by the water, and nobody\nhas ground corn there for years. Crème brûlée, 雪 and a"
)
COUNTING = {
    "lines": (r"(.{1,80}\n?){1,3}", PROSE),
    "words": (r"(\w+\W*){10,22}", PROSE),
    "without words": (r"(?is)(?!.*\b(?:river|bridge)\b).{1,110}", PROSE + " river"),
    "no word at any place": (r"(?is)(?:(?!\b(?:river|ant)\b).){105,110}", PROSE),
    "least length": ({"type": "string", "pattern": "mill", "minLength": 102}, json.dumps(PROSE)[:-1]),
    "one length": (
        {"type": "string", "pattern": "snow\\.$", "minLength": 112, "maxLength": 112},
        json.dumps(PROSE)[:-1],
    ),
    "even lengths": (r"(?s)(?=.{109,111}$)(..)*snow", PROSE),
    "pattern": (
        {"type": "string", "pattern": "mill.*(snow|water)", "maxLength": 104},
        json.dumps(PROSE)[:-1],
    ),
}


def grammar_of(constraint, **options):
    return (mw.Grammar.from_regex if isinstance(constraint, str) else mw.Grammar.from_json_schema)(
        constraint, **options
    )


@pytest.mark.parametrize("name", COUNTING)
def test_a_counting_head_allows_the_tokens_that_its_bytes_do(name, llama_vocab):
    constraint, text = COUNTING[name]
    matcher = mw.Matcher(grammar_of(constraint), llama_vocab)
    bitmask = mw.allocate_bitmask(1, llama_vocab.size)
    for token in llama_vocab.encode(text):
        matcher.fill_bitmask(bitmask, 0)
        assert matcher.accept(token)
    texts = enumerate(llama_vocab.tokens)
    taken = {token for token, text in texts if text and _core.valid_length(matcher, text) == len(text)}
    assert allowed(matcher, llama_vocab) - set(llama_vocab.eos_token_ids) == taken


def test_rounds_that_run_together_stay_one_item(byte_vocab):
    matcher = mw.Matcher(mw.Grammar.from_regex(r"(.{1,80}\n?){1,50}"), byte_vocab)
    assert matcher.accept_bytes(b"x" * 200)
    assert _core.dump_state(matcher).count("{0,") <= 4
    assert _core.valid_length(matcher, b"x" * 4000) == 3800


def test_ten_patterns_need_no_search(llama_vocab):
    schema = {"type": "string", "maxLength": 2000, "allOf": [{"pattern": word} for word in WORDS]}
    grammar = mw.Grammar.from_json_schema(schema, limits=mw.Limits(max_states=50))
    matcher, rng, tokens = mw.Matcher(grammar, llama_vocab, max_tokens=30), random.Random(0), []
    while not matcher.is_finished:
        tokens.append(rng.choice(sorted(allowed(matcher, llama_vocab))))
        assert matcher.accept(tokens[-1])
    text = json.loads(llama_vocab.decode(tokens[:-1]))
    assert all(word in text for word in WORDS)


@pytest.mark.parametrize(("low", "high"), [(0, 3), (0, 4), (0, 5), (5, 6), (0, 7)])
def test_patterns_that_must_overlap_to_fit_are_still_exact(low, high, byte_vocab):
    patterns = ["ab", "b[ac]", "ca"]
    schema = {
        "type": "string",
        "minLength": low,
        "maxLength": high,
        "allOf": [{"pattern": p} for p in patterns],
    }
    texts = ("".join(text) for size in range(low, high + 1) for text in itertools.product("abc", repeat=size))
    valid = [text for text in texts if all(re.search(pattern, text) for pattern in patterns)]
    prefixes = {text[:size] for text in valid for size in range(len(text) + 1)}
    if not valid:
        with pytest.raises(mw.GrammarError, match="no document"):
            mw.Grammar.from_json_schema(schema)
        return
    matcher = mw.Matcher(mw.Grammar.from_json_schema(schema), byte_vocab)
    for text in map("".join, itertools.product("abc", repeat=3)):
        assert (_core.valid_length(matcher, f'"{text}'.encode()) == 4) == (text in prefixes), text


def test_a_long_key_is_still_refused_twice():
    vocab = mw.Vocabulary([*(bytes([byte]) for byte in range(256)), b'","a"', None], eos_token_ids=[257])
    grammar = mw.Grammar.from_json_schema({"type": "array", "items": {"type": "string"}, "uniqueItems": True})
    for text, expected in [(b"a", False), (b"b", True), (b"a" * 30, True), (b'a","' + b"b" * 30, False)]:
        matcher = mw.Matcher(grammar, vocab)
        assert matcher.accept_bytes(b'["' + text)
        assert (256 in allowed(matcher, vocab)) == expected
    assert not grammar.matches(json.dumps(["a" * 30] * 2))


def any_object():
    return compilation_of(mw.Grammar.from_json_schema({"type": "object"})).product.node


def test_an_output_remembers_its_keys_in_each_new_automaton(byte_vocab):
    matcher = native_matcher(any_object(), byte_vocab, state_bytes=20_000)
    text = json.dumps({f"key{i}": {"é": [i]} for i in range(60)})[:-1].encode()
    assert all(map(matcher.accept, text))
    assert matcher.validate(b', "key7"') == len(b', "key7')
    matcher.rollback(len(text) - text.index(b', "key7"'))
    assert matcher.validate(b', "key7"') == len(b', "key7"')
    assert matcher.validate(b', "key6"') == len(b', "key6')


def test_a_long_text_stays_within_the_automatons_allowance(byte_vocab):
    root = compilation_of(mw.Grammar.from_json_schema({"type": "string", "maxLength": 40_000})).product.node
    loaded = program.load(root, state_bytes=100_000)
    assert loaded.matches(b'"' + "é".encode() * 40_000 + b'"')
    assert not loaded.matches(b'"' + b"a" * 40_001 + b'"')
    assert loaded.memory_bytes < 2_000_000
    matcher = native_matcher(root, byte_vocab, state_bytes=100_000)
    assert matcher.accept(ord('"'))
    assert matcher.accept_bytes(b"a" * 39_999)
    assert matcher.validate(b"aa") == 1
    matcher.rollback(1)
    assert matcher.validate(b"aa") == 2


def test_an_output_that_stays_slow_fails_alone(byte_vocab):
    limits = mw.Limits(max_step_work=20_000, max_mean_work=10)
    ambiguous = mw.Grammar.from_gbnf('root ::= "a" root root | "a"', limits=limits)
    slow, other = mw.Matcher(ambiguous, byte_vocab), mw.Matcher(ambiguous, byte_vocab)
    bitmask = mw.allocate_bitmask(2, byte_vocab.size)
    with pytest.raises(mw.LimitError) as caught:  # noqa: PT012
        while slow.num_steps < 100_000 and slow.accept(ord("a")):
            mw.fill_bitmasks([other, slow], bitmask)
    assert (caught.value.limit, caught.value.indices) == ("max_mean_work", [1])
    assert allowed(other, byte_vocab) == {ord("a")}
