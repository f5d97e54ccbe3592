import itertools

import pytest

import maskwright as mw
from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import choice
from tests.frontends.support import check


def test_choices_are_exact_texts():
    options = ["", "a", "a", "a.b", " é\r\n", "\0"]
    check(choice.parse, options, options, ["axb", " é\n", "aa", "A"])


@pytest.mark.parametrize(
    ("choices", "words", "pointer"),
    [
        ([], "empty", None),
        (["a", 1], "must be a str", "/1"),
        (["a", "b", "\ud800"], "surrogate", "/2"),
    ],
)
def test_bad_choices(choices, words, pointer):
    with pytest.raises(GrammarError, match=words) as caught:
        mw.Grammar.from_choice(choices)
    assert caught.value.pointer == pointer


def test_an_endless_iterator_meets_a_limit():
    with pytest.raises(LimitError, match="max_source_size"):
        mw.Grammar.from_choice(itertools.repeat("a" * 1000))
