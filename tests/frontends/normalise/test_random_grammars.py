"""Random grammars, judged on every short text against their least fixed point and against `lark`."""

import random

import lark as oracle
import pytest

from maskwright.errors import GrammarError
from maskwright.frontends import gbnf, lark
from maskwright.limits import Work
from tests.frontends.support import ROUNDS, all_texts, language

LONGEST = 5
LEAVES = ['"a"', '"b"', '"ab"']
PADDED_LEAVES = ['"a"', [[('"b"', 0, None)]], [[('"b"', 0, None)]]]
COUNTS = [(0, 1), (0, 1), (0, None), (1, None), (2, 2), (0, 2), (2, 3)]


def random_choice(rng, names, leaves, depth):
    """A list of branches, each a list of (atom, low, high); an atom is a name, a leaf or such a list."""

    def item():
        roll = rng.random()
        atom = rng.choice(names) if roll < 0.45 else rng.choice(leaves)
        if depth and roll > 0.85:
            atom = random_choice(rng, names, leaves, depth - 1)
        return (atom, *(rng.choice(COUNTS) if rng.random() < 0.25 else (1, 1)))

    return [[item() for _ in range(rng.choice([0, 1, 1, 2, 2, 3, 3]))] for _ in range(rng.randint(1, 3))]


def random_grammar(seed, leaves, most_rules):
    rng = random.Random(seed)
    names = [f"r{index}" for index in range(rng.randint(1, most_rules))]
    return {name: random_choice(rng, names, leaves, 1) for name in names}


def source_of(choice, counts):
    def item(atom, low, high):
        text = atom if isinstance(atom, str) else f"({source_of(atom, counts)})"
        signs = {(1, 1): "", (0, 1): "?", (0, None): "*", (1, None): "+"}
        return text + signs.get((low, high), counts.format(low, high))

    return " | ".join(" ".join(item(*parts) for parts in branch) for branch in choice)


def short_texts(grammar):
    """The texts of each rule up to `LONGEST`, straight from the definition of a context-free language."""
    texts = {name: set() for name in grammar}

    def join(firsts, seconds):
        fitting = [[text for text in seconds if len(text) <= room] for room in range(LONGEST + 1)]
        return {first + second for first in firsts for second in fitting[LONGEST - len(first)]}

    def repeated(atom, low, high):
        once = chosen(atom) if isinstance(atom, list) else texts.get(atom, {atom.strip('"')})
        found, latest = set(), {""}
        for count in range((high or LONGEST) + 1):
            if count >= low:
                latest -= found
                found |= latest
            latest = join(latest, once)
        return found

    def chosen(choice):
        found = set()
        for branch in choice:
            so_far = {""}
            for item in branch:
                so_far = join(so_far, repeated(*item))
            found |= so_far
        return found

    while (grown := {name: chosen(choice) for name, choice in grammar.items()}) != texts:
        texts.update(grown)
    return texts


def traced(text, work, **options):
    return gbnf.trace(text, work, **options)[0]


@pytest.mark.parametrize(
    ("most_rules", "leaves"), [(2, LEAVES), (4, LEAVES), (7, LEAVES), (2, PADDED_LEAVES)]
)
def test_gbnf_is_the_least_fixed_point(most_rules, leaves):
    texts = all_texts("ab", LONGEST)
    for seed in range(100 * ROUNDS):
        grammar = random_grammar(seed, leaves, most_rules)
        source = "\n".join(f"{name} ::= {source_of(choice, '{{{},{}}}')}" for name, choice in grammar.items())
        expected = short_texts(grammar)["r0"]
        try:
            gbnf.parse(source, Work(), root="r0")
        except GrammarError as error:
            if expected or "can never finish" not in error.message:
                raise
            continue
        for parse in (gbnf.parse, traced):
            assert set(filter(language(parse, source, root="r0"), texts)) == expected, source


def lark_accepts(parser, text):
    try:
        parser.parse(text)
    except oracle.UnexpectedInput:
        return False
    return True


def test_lark_agrees_with_the_lark_package():
    leaves = ['"a"', '"b"', '"ab"', '"A"i', "/[ab]/", "/a+/", "/ba*/", "T", '"a".."b"', "/a.*?b/"]
    judged = 0
    for seed in range(24 * ROUNDS):
        grammar = random_grammar(seed, leaves, 3)
        source = "".join(f"{name}: {source_of(choice, '~{}..{}')}\n" for name, choice in grammar.items())
        source += 'T: "a"+ U?\nU: "b"\n' + ('%ignore " "\n' if seed % 2 else "")
        try:
            parser = oracle.Lark(source, start="r0", lexer="dynamic_complete", ambiguity="forest")
        except oracle.GrammarError:
            continue  # It refuses a rule that has the same branch twice.
        texts = all_texts("ab ", 3) if seed % 2 else all_texts("ab", 4)
        expected = [text for text in texts if lark_accepts(parser, text)]
        try:
            matches = language(lark.parse, source, start="r0", longest_match=False)
        except GrammarError as error:
            if expected or "can never finish" not in error.message:
                raise
            continue
        assert list(filter(matches, texts)) == expected, source
        judged += 1
    assert judged > 12 * ROUNDS
