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
    "sentences": (r"([^.]{1,60}\.? ?){1,12}", PROSE),
    "password": (r"(?s)(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[!@#]).{8,108}", PROSE),
    "words and not another": (
        {"type": "string", "allOf": [{"pattern": w} for w in WORDS[:3]], "not": {"pattern": "and an"}},
        json.dumps(PROSE)[:-1],
    ),
    "address": (
        {"type": "string", "format": "uri", "pattern": r"^https?://[-\w.]{1,256}\.[a-z]{1,6}\b[-\w/?=&]*$"},
        '"https://www.docs.example',
    ),
    "a far count that the other pattern uses up": (
        {"type": "string", "allOf": [{"pattern": r"^[a-z ]{1,300}-"}, {"pattern": r"^(x.{299}|[a-w].*)-"}]},
        '"',
    ),
    "a far count under a complement": (
        {"type": "string", "pattern": r"^[a-z]{1,400}$", "not": {"pattern": r"^[a-z]{1,200}$"}},
        '"the',
    ),
    "a password near its limit": (r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)(?=.*[^\w\s]).{8,16}", "correct horse"),
    "a password with part of a script": (r"(?=.*[а-п])(?=.*[A-F])(?=.*雪).{4,12}", "пример"),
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
    assert_allows_what_its_bytes_do(matcher, llama_vocab)


def assert_allows_what_its_bytes_do(matcher, vocab):
    texts = enumerate(vocab.tokens)
    taken = {token for token, text in texts if text and _core.valid_length(matcher, text) == len(text)}
    assert allowed(matcher, vocab) - set(vocab.eos_token_ids) == taken


def follow(matcher, vocab, text):
    """Fills each mask along the text, and returns how many nodes of the trie that walked for each token."""
    bitmask, tokens = mw.allocate_bitmask(1, vocab.size), vocab.encode(text)
    before = vocab._native.stats()["nodes_walked"]
    for token in tokens:
        matcher.fill_bitmask(bitmask, 0)
        assert matcher.accept(token)
    return (vocab._native.stats()["nodes_walked"] - before) / len(tokens)


NOTES = 'start: (KEY ":" TEXT "\\n")+\nKEY: /[a-z]+/\nTEXT: /[^\\n]{1,1000}/\n%ignore " "'


@pytest.mark.parametrize("left", [500, 30, 6, 1])
def test_a_terminal_with_a_count_is_exact_far_from_its_end_and_near_it(left, llama_vocab):
    matcher = mw.Matcher(mw.Grammar.from_lark(NOTES), llama_vocab)
    assert follow(matcher, llama_vocab, "note:" + "the mill " * 50) < 1000
    assert matcher.accept_bytes(b"x" * (550 - left))
    assert_allows_what_its_bytes_do(matcher, llama_vocab)


def test_a_far_count_in_an_intersection_costs_no_new_split_for_each_token(llama_vocab):
    constraint, text = COUNTING["address"]
    matcher = mw.Matcher(grammar_of(constraint), llama_vocab)
    follow(matcher, llama_vocab, text + ".example" * 3)
    assert follow(matcher, llama_vocab, ".example" * 5) < 20


def test_a_terminal_goes_on_in_each_new_automaton(byte_vocab):
    root = compilation_of(mw.Grammar.from_lark(NOTES.replace("1000", "60"))).product.node
    matcher = native_matcher(root, byte_vocab, state_bytes=1)
    assert all(map(matcher.accept, b"note:" + b"x" * 59))
    assert (matcher.validate(b"xx"), matcher.validate(b"x\nab:c")) == (1, 6)


PROGRAM = r"""
start: statement+
statement: NAME "=" value ";"
value: NAME | "~" value | "(" value ")" | /"[^"]*"/ | /`[^`]*`/
NAME: /[a-z]+/
%ignore " "
%ignore /#[^\n]*\n/
"""


def holding(char, vocab):
    return [token for token, text in enumerate(vocab.tokens) if text and char in text]


@pytest.mark.parametrize(("char", "count"), [(b"~", 1), (b"#", 1), (b"@", None), (b"`", None)])
def test_a_ban_that_no_ending_needs_leaves_an_ample_budget_idle(char, count, llama_vocab):
    grammar, banned = mw.Grammar.from_lark(PROGRAM), holding(char, llama_vocab)[:count]
    text = 'total = (("the old mill")); other = total;'
    plain = mw.Matcher(grammar, llama_vocab, banned_token_ids=banned)
    follow(plain, llama_vocab, text)
    budgeted = mw.Matcher(grammar, llama_vocab, banned_token_ids=banned, max_tokens=1000)
    assert follow(budgeted, llama_vocab, text) == 0
    assert allowed(budgeted, llama_vocab) == allowed(plain, llama_vocab)


@pytest.mark.parametrize("char", b'a~#`")\n')
def test_an_output_of_a_lexer_ends_within_its_budget_whatever_is_banned(char, byte_vocab):
    grammar, rng = mw.Grammar.from_lark(PROGRAM), random.Random(char)
    for budget in range(5, 45, 4):
        matcher, text = mw.Matcher(grammar, byte_vocab, banned_token_ids=[char], max_tokens=budget), []
        while not matcher.is_finished:
            tokens = allowed(matcher, byte_vocab)
            text.append(rng.choice(sorted(tokens & set(b'ab=;~#`"()\n') or tokens)))
            assert matcher.accept(text[-1])
        assert len(text) <= budget
        assert grammar.matches(byte_vocab.decode(text[:-1]))


def test_required_keys_in_any_order_take_little_work_under_a_budget(llama_vocab):
    keys = [f"{first}_{second}" for first in WORDS for second in WORDS]
    schema = {"type": "object", "properties": {key: {"type": "integer"} for key in keys}, "required": keys}
    limits = mw.Limits(max_step_work=100_000, max_mean_work=2000)
    grammar = mw.Grammar.from_json_schema(schema, property_order="any", limits=limits)
    text = json.dumps(dict.fromkeys(random.Random(0).sample(keys, len(keys)), 7))
    matcher = mw.Matcher(grammar, llama_vocab, max_tokens=len(llama_vocab.encode(text)) + 100)
    follow(matcher, llama_vocab, text)
    assert matcher.is_complete
    assert not matcher.closed_by_budget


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
