"""Helpers for the tests of the regex, choice, GBNF and Lark front ends."""

import itertools
import os

import pytest

from maskwright.errors import GrammarError
from maskwright.frontends.graph import components
from maskwright.ir.nodes import children
from maskwright.ir.program import load
from maskwright.limits import Work

ROUNDS = int(os.environ.get("MASKWRIGHT_PROPERTY_ROUNDS", "1"))
"""Multiplies the number of random cases."""


def language(parse, source, **options):
    """A function that says whether a text matches."""
    program = load(parse(source, Work(), **options))
    return lambda text: program.matches(text.encode())


def check(parse, source, accept, reject, **options):
    matches = language(parse, source, **options)
    assert [text for text in accept if not matches(text)] == []
    assert [text for text in reject if matches(text)] == []


def check_error(parse, source, words, line, column, **options):
    with pytest.raises(GrammarError) as caught:
        parse(source, Work(), **options)
    error = caught.value
    assert words in error.message
    assert (error.line, error.column) == (line, column)
    assert str(error).endswith("^")


def all_texts(alphabet, longest):
    return ["".join(chars) for n in range(longest + 1) for chars in itertools.product(alphabet, repeat=n)]


def all_nodes(root):
    return [node for group in components([root], children) for node in group]
