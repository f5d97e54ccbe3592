"""Odd constraints meet a named limit, and long ordinary ones meet none."""

import random

import pytest

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import gbnf, lark, regex
from maskwright.limits import Limits, Work
from tests.frontends.support import ROUNDS, check

DEEP = 50_000


def numbered(template, count):
    return "".join(template.format(n, n + 1) + "\n" for n in range(count))


PAST_A_LIMIT = {
    "regex-nesting": (regex.parse, "(" * DEEP + ")" * DEEP, "max_nesting"),
    "gbnf-nesting": (gbnf.parse, "root ::= " + "(" * DEEP + ")" * DEEP, "max_nesting"),
    "lark-nesting": (lark.parse, "start: " + "[" * DEEP + "]" * DEEP, "max_nesting"),
    "lark-complements": (lark.parse, "start: " + "~" * DEEP + '"a"', "max_nesting"),
    "lark-arguments": (lark.parse, "start: " + "t{" * DEEP, "max_nesting"),
    "lark-schema": (lark.parse, "start: %json " + '{"items":' * DEEP + "{}" + "}" * DEEP, "max_nesting"),
    "regex-count": (regex.parse, "a{" + "9" * 5000 + "}", "max_repeat"),
    "gbnf-count": (gbnf.parse, 'root ::= "a"{0,1000000000000}', "max_repeat"),
    "lark-count": (lark.parse, 'start: "a"~1000000000000', "max_repeat"),
    "regex-product": (regex.parse, "((a{1000}){1000}){1000}", "max_repeat"),
    "gbnf-doubling": (
        gbnf.parse,
        "root ::= r0\n" + numbered("r{0} ::= r{1} r{1}", 60) + 'r60 ::= "a"',
        "max_repeat",
    ),
    "gbnf-optional-doubling": (
        gbnf.parse,
        "root ::= r0\n" + numbered("r{0} ::= r{1} r{1}", 60) + 'r60 ::= "a"?',
        "max_repeat",
    ),
    "lark-doubling": (
        lark.parse,
        "start: T0\n" + numbered('T{0}: T{1} "," T{1}', 60) + 'T60: "a"',
        "max_repeat",
    ),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_past_a_limit(name):
    parse, source, limit = PAST_A_LIMIT[name]
    with pytest.raises(LimitError, match=limit) as caught:
        parse(source, Work())
    assert caught.value.limit == limit


def test_a_template_that_never_stops_expanding():
    with pytest.raises(LimitError, match="max_compile_work"):
        lark.parse('start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x', Work(Limits(max_compile_work=100_000)))


@pytest.mark.parametrize("limit", ["max_source_size", "max_compile_work"])
@pytest.mark.parametrize(
    ("parse", "source"),
    [
        (regex.parse, "[ab]" * 100),
        (gbnf.parse, "root ::= " + "[ab]" * 100),
        (lark.parse, "start: " + '"ab"' * 100),
    ],
    ids=["regex", "gbnf", "lark"],
)
def test_limits_can_be_lowered(parse, source, limit):
    with pytest.raises(LimitError, match=limit):
        parse(source, Work(Limits(**{limit: 100})))


@pytest.mark.parametrize(
    ("parse", "source"),
    [
        (regex.parse, "(" * 3000 + "^a" + ")|b" * 3000),
        (gbnf.parse, "root ::= " + "(" * 3000 + '"a"' + ") | [b]" * 3000),
        (lark.parse, "start: " + "(" * 3000 + '"a"' + ') | "b"' * 3000),
    ],
    ids=["regex", "gbnf", "lark"],
)
def test_nesting_can_be_raised_past_the_interpreters(parse, source):
    assert parse(source, Work(Limits(max_nesting=5000))).ranges == ((ord("a"), ord("b")),)


@pytest.mark.parametrize(
    ("rule", "last", "accept", "reject"),
    [
        ('r{0} ::= "a" r{1} | ""', '""', "a" * 2000, "a" * 2001),
        ('r{0} ::= "w{0}" | r{1}', '"end"', "w1999", "w2000"),
        ('r{0} ::= "a" r{1} | "b"', "r0", "a" * 2500 + "b", "a"),
        ('r{0} ::= r{1} "a"', 'r0 | "b"', "b" + "a" * 4000, "b" + "a" * 2001),
        ('r{0} ::= "a" r{0} | "b" r{1} | "c"', "r0", "abbac", "ab"),
    ],
)
def test_long_chains_of_rules(rule, last, accept, reject):
    check(gbnf.parse, f"root ::= r0\n{numbered(rule, 2000)}r2000 ::= {last}", [accept], [reject])


SAMPLES = {
    regex.parse: r"(?i)^(?P<a>[^\W\d-]{1,3}?|\x41+\p{L})(?<!a\b)(?=.*\101)[[:digit:]]*+$",
    gbnf.parse: 'root ::= a{1,2} (root "\\x41" | [^a-c\\]])* # x\na ::= | !<[1-2]> . a+',
    lark.parse: 'start: t{A, "x"i}~1..2 -> b\n | [<[1]> start]\nt{x, y}.2: x y\nA: /a.*?b/ & ~"a".."c"\n'
    'z[lazy, suffix="x"]: A\n%import common (WS)\n%ignore WS',
}


@pytest.mark.parametrize("parse", SAMPLES, ids=["regex", "gbnf", "lark"])
def test_damaged_sources_compile_or_name_a_place(parse):
    rng = random.Random(0)
    sample = SAMPLES[parse]
    errors = []
    for _ in range(500 * ROUNDS):
        characters = list(sample)
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(characters))
            characters[at : at + rng.randint(0, 3)] = rng.choices(sample + "\0\ud800é", k=rng.randint(0, 2))
        try:
            parse("".join(characters), Work())
        except GrammarError as error:
            errors.append(error)
    assert 0 < len(errors) < 500 * ROUNDS
    assert [str(error) for error in errors if error.line is None and not isinstance(error, LimitError)] == []


@pytest.mark.parametrize("branch", ['r{} "{}"', '"{1}" r{0}'], ids=["left", "right"])
def test_a_dense_web_of_rules(branch):
    letters = "abcdefghijklmnop"
    rules = [
        f'r{n} ::= "{letter}" | '
        + " | ".join(branch.format(m, letter) for m in range(16) if m != (n + 1) % 16)
        for n, letter in enumerate(letters)
    ]
    accept, reject = ["a", "ahpcja", "aaca"], ["b", "aba", "acdca"]
    check(gbnf.parse, "\n".join(rules), accept, reject, root="r0")


def test_a_lark_file_costs_the_same_work_when_it_has_just_been_read():
    source, first, second = 'start: "just" | "read"', Work(), Work()
    lark.parse(source, first)
    lark.parse(source, second)
    assert first.left == second.left
    with pytest.raises(LimitError, match="max_compile_work"):
        lark.parse(source + "\n// comment" * 1000, Work(Limits(max_compile_work=2000)))
