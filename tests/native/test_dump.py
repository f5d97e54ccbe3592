"""The readable text of a program, a state and a mask."""

import re
from pathlib import Path

import pytest

import maskwright as mw
from maskwright import _core
from maskwright.ir import nodes, program
from maskwright.ir.nodes import ANY_CHAR, ANY_TEXT, Alt, Chars, Meet, Repeat, Seq, Words, literal
from tests.reference.generators import native_matcher

LETTER = Chars([(97, 122)])


def brackets():
    rule = nodes.Rule("brackets", nodes.NOTHING)
    rule.body = Alt([literal("a"), Seq([literal("("), rule, literal(")")])])
    return rule


def after(text, schema, vocab):
    matcher = mw.Matcher(mw.Grammar.from_json_schema(schema, whitespace="compact"), vocab)
    assert matcher.accept_bytes(text)
    return matcher


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        (Words(["it's", "é\n", ""]), r"text ('' | 'it\'s' | '\u{e9}\n')"),
        (Chars([(45, 45), (48, 57), (97, 98)]), r"text [\-0-9ab]"),
        (Chars([(0, 33), (35, nodes.MAX_CODE_POINT)]), 'text [^"]'),
        (Seq([Repeat(LETTER, 2, 5), Repeat(literal("-"), 0, 1)]), "text [a-z]{2,5} '-'?"),
        (Repeat(Seq([LETTER, literal("-")]), 2), "text ([a-z] '-'){2,}"),
        (Alt([Repeat(LETTER, 1), literal("0"), literal("12")]), "text ('0' | '12' | [a-z]+)"),
        (Meet([Repeat(LETTER)], [literal("if")]), "text ([a-z]* & !'if')"),
        (nodes.Scope(Seq([LETTER, nodes.Look(literal("a"), negated=True)])), "text scope([a-z] (?!'a' .*))"),
        (nodes.Multiple(7), "text multiple"),
        (nodes.JsonString(Repeat(ANY_CHAR, 3, 3)), "string .{3}"),
        (nodes.JsonString(literal("id"), plain=True), "plain string 'id'"),
        (nodes.TokenCap(ANY_TEXT, 9), "at most 9 tokens of text .*"),
        (nodes.Token(["<open>"]), "token"),
        (nodes.Label(literal("a"), 5), "label 5 on n1"),
        (nodes.NOTHING, "nothing"),
    ],
)
def test_each_kind_of_part_has_a_notation(root, expected):
    assert _core.dump_program(program.load(root)).splitlines()[0].partition(": ")[2] == expected


def test_a_recursive_program_lists_each_node_once():
    assert _core.dump_program(program.load(brackets())).splitlines() == [
        "n0 (cost 1): sequence n1",
        "n1 (cost 1): one of n2",
        "n2 (cost 1): one of n3 n4",
        "n3 (cost 3): sequence n5 n1 n6",
        "n4 (cost 1): text 'a'",
        "n5 (cost 1): text '('",
        "n6 (cost 1): text ')'",
    ]


def test_a_term_that_is_exponentially_long_is_cut_short():
    term = literal("ab")
    for _ in range(25):
        term = Seq([term, term])
    (line,) = _core.dump_program(program.load(nodes.JsonString(term))).splitlines()
    assert len(line) < 150
    assert line.endswith("...")


def test_a_state_shows_its_items_and_their_stacks(byte_vocab):
    matcher = native_matcher(brackets(), byte_vocab)
    assert matcher.accept_bytes(b"(")
    assert _core.dump_state(matcher).splitlines() == [
        "state (cost 2)",
        "  text '(' -> s0",
        "  text 'a' -> s1",
        "s0: n3 before n1 -> s1",
        "s1: n3 before n6 -> s2",
        "s2: the end",
    ]
    assert matcher.accept_bytes(b"a)")
    assert _core.dump_state(matcher) == "state (cost 0), accepting\n"


def test_a_deep_state_needs_no_deep_native_stack(byte_vocab):
    matcher = native_matcher(brackets(), byte_vocab)
    assert matcher.accept_bytes(b"(" * 50_000)
    assert _core.dump_state(matcher).endswith("s50001: the end\n")


def test_a_state_shows_the_keys_so_far(byte_vocab):
    matcher = after(b'{"name":1,"nap":2,"na', {"type": "object"}, byte_vocab)
    assert _core.dump_state(matcher).splitlines()[1:3] == [
        "  inside string (.* & !('me' | 'p')), key so far 'na' -> s0",
        "s0: n1 after a key, seen ('name' | 'nap') -> s1",
    ]


@pytest.mark.parametrize(
    ("text", "head"),
    [(b'"\\u00', "within an escape of string .*"), (b'"\xe9', "2 more bytes, then string .*")],
)
def test_a_state_shows_an_unfinished_character(text, head, byte_vocab):
    assert f"  {head} -> s0\n" in _core.dump_state(after(text, {"type": "string"}, byte_vocab))


def test_a_mask_shows_the_doubted_tokens_that_proved_wrong():
    tokens = [*(bytes([letter]) for letter in b"abcdefghijklmnopq"), b'a"', b'b"', b"\xc3"]
    vocab = mw.Vocabulary([*tokens, None], eos_token_ids=[len(tokens)])
    _, inside, *_, removed = _core.dump_mask(after(b'{"a":1,"', {"type": "object"}, vocab)).splitlines()
    assert inside.startswith("  list of 20: 'a' 'b' ")
    assert inside.endswith(" 'p' ...")
    assert removed == "  without 1: 'a\"'"


def test_the_manual_shows_what_its_example_prints(capsys):
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text(encoding="utf-8")
    steps = re.findall(r"^```python\n([^`]*)```\n\n```text\n([^`]*)```$", page, re.MULTILINE)
    assert len(steps) == 3
    namespace = {}
    for code, shown in steps:
        exec(code, namespace)
        assert capsys.readouterr().out.strip() == shown.strip()
