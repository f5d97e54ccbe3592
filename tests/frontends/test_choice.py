import itertools

import pytest

from maskwright.errors import GrammarError, LimitError
from maskwright.frontends import choice
from maskwright.limits import Work
from tests.frontends.languages_support import check


def test_choices_are_exact_texts():
    options = ["", "a", "a", "a.b", " é\r\n", "\0"]
    check(choice.parse, options, options, ["axb", " é\n", "aa", "A"])


@pytest.mark.parametrize(
    ("choices", "words", "pointer"),
    [
        ([], "empty", None),
        ("yes", "list of strings", None),
        ({"a": 1}, "list of strings", None),
        (None, "list of strings", None),
        (["a", 1], "put it in quotes", "/1"),
        (["a", "b", "\ud800"], "surrogate", "/2"),
    ],
)
def test_bad_choices(choices, words, pointer):
    with pytest.raises(GrammarError, match=words) as caught:
        choice.parse(choices, Work())
    assert caught.value.pointer == pointer


def test_an_endless_iterator_meets_a_limit():
    with pytest.raises(LimitError, match="max_compile_work"):
        choice.parse(itertools.repeat("a"), Work())
