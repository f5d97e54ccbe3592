"""Different ways to write one language reach the core as the same table."""

import pytest

from maskwright.frontends import gbnf
from maskwright.ir.nodes import Alt, Chars, Repeat, Rule, Seq, Words
from maskwright.limits import Work
from tests.frontends.support import all_nodes


def shape(node):
    """A value that is equal for equal trees, whatever the order of their alternatives."""
    if type(node) is Chars:
        return tuple(node.ranges)
    if type(node) is Words:
        return frozenset(node.texts)
    if type(node) is Repeat:
        return "repeat", shape(node.body), node.low, node.high
    if type(node) is Alt:
        return "alt", frozenset(map(shape, node.items))
    assert type(node) is Seq
    return "seq", *map(shape, node.items)


def normal_form(text):
    return gbnf.parse("root ::= " + text.replace("; ", "\n"), Work())


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ('a | b | "c"; a ::= [a]; b ::= "b"', "[a-c]"),
        ('a "c" | "de" | "abc"; a ::= "a" "b"', '"abc" | "de"'),
        ("ws ws; ws ::= [ \\n]{0,21}", "[ \\n]{0,42}"),
        ("d d d? d?; d ::= [0-9]", "[0-9]{2,4}"),
        ("(d (d (d)?)?)?; d ::= [0-9]", "[0-9]{0,3}"),
        ('a; a ::= " " b | ""; b ::= " " c | ""; c ::= " " | ""', '" "{0,3}'),
        ("d | d d | d d d; d ::= [0-9]", "[0-9]{1,3}"),
        ('("," [a-z] ("," [a-z])?)?', '("," [a-z]){0,2}'),
        ('([a-z]+ | "_"?)*', "[_a-z]*"),
        ("([a-z]{1,3}){2,4}", "[a-z]{2,12}"),
        ("[a-z] root | [a-z]", "[a-z]+"),
        ("root [a-z] | ", "[a-z]*"),
        ('"" | [^"] root | "ab" root', '([^"] | "ab")*'),
        ('[0-9]+ "," root | [0-9]+', '[0-9]+ ("," [0-9]+)*'),
        ('root "," [0-9]+ | [0-9]+', '[0-9]+ ("," [0-9]+)*'),
        ('[0-9]+ ("," root)?', '[0-9]+ ("," [0-9]+)*'),
        ('[0-9]+ ("," root)*', '[0-9]+ ("," [0-9]+)*'),
        ('(root ",")* [0-9]+', '[0-9]+ ("," [0-9]+)*'),
        ('root ("," root)* | [0-9]+', '[0-9]+ ("," [0-9]+)*'),
        ('(root ",")+ root | [0-9]+', '[0-9]+ ("," [0-9]+)*'),
        ('[ab] x | "!"; x ::= [cd] root', '([ab] [cd])* "!"'),
        ("root root | [ab]", "[ab]+"),
        ('ws (root "+" root | [ab]) ws; ws ::= " "*', 'u ("+" u)*; u ::= " "* [ab] " "*'),
        ('([^<] | "<" [^>]* ">")*', '[^<]* ("<" [^>]* ">" [^<]*)*'),
        ('root "x" root | root "y" | "z" root | [ab]', '"z"* [ab] "y"* ("x" "z"* [ab] "y"*)*'),
        (
            'e; e ::= both | not | null | [ab]; both ::= e op e; op ::= "&" | "|"; '
            'not ::= "!" e; null ::= e "?"',
            '"!"* [ab] "?"* ([&|] "!"* [ab] "?"*)*',
        ),
    ],
)
def test_same_as_the_plain_form(written, plain):
    assert shape(normal_form(written)) == shape(normal_form(plain))


@pytest.mark.parametrize(
    ("text", "nested"),
    [
        ('"a" x | "b" y | "."; x ::= "c" root | "d" y; y ::= "e" x | "f" y | "g" root', 0),
        ('x "a" | y "b" | "."; x ::= root "c" | y "d"; y ::= x "e" | y "f" | root "g"', 0),
        ('v; v ::= o | a | "1"; o ::= "{" v "}"; a ::= "[" (v ("," v)*)? "]"', 1),
        ('e; e ::= e "+" t | t; t ::= t "*" f | f; f ::= "(" e ")" | "1"', 1),
    ],
)
def test_only_real_nesting_stays_a_rule(text, nested):
    assert sum(type(node) is Rule for node in all_nodes(normal_form(text))) == nested


def test_rules_are_shared_and_not_copied():
    rules = "; ".join(f'r{n} ::= "(" r{n + 1} "," r{n + 1} ")" | "x"' for n in range(200))
    assert len(all_nodes(normal_form(f'r0; {rules}; r200 ::= "y"'))) < 1000
