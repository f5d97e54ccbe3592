"""Random patterns, judged on every short text against the `regex` package."""

import random

import pytest
import regex as oracle

from maskwright.errors import GrammarError
from maskwright.frontends import regex
from tests.frontends.support import ROUNDS, all_texts, language

ATOMS = [
    "a",
    "a",
    "b",
    "ab",
    "É",
    " ",
    ".",
    "[ab]",
    "[^a]",
    "[A-é]",
    r"\w",
    r"\W",
    r"\s",
    r"\S",
    r"\n",
    r"\p{L}",
]
ASSERTIONS = ["^", "$", r"\b", r"\B", r"\A", r"\Z"]
REPEATS = ["*", "+", "?", "*?", "+?", "??", "{2}", "{0}", "{,2}", "{2,}", "{1,3}", "{2,3}?"]
GROUPS = ["(", "(?:", "(?i:", "(?s:", "(?m:"]
LOOKS = ["(?=", "(?!", "(?<=", "(?<!"]
TEXTS = all_texts("abé \n", 3) + all_texts("ab", 6)[15:]


def random_pattern(rng, depth, looks):
    def item():
        roll = rng.random()
        if looks and roll < 0.15:
            return rng.choice(ASSERTIONS)
        if looks and depth and roll < 0.3:
            return f"{rng.choice(LOOKS)}{random_pattern(rng, depth - 1, looks)})"
        if depth and roll < 0.55:
            atom = f"{rng.choice(GROUPS)}{random_pattern(rng, depth - 1, looks)})"
        else:
            atom = rng.choice(ATOMS)
            if looks and roll > 0.95:
                return atom + rng.choice(["*+", "?+", "{1,2}+"])
        return atom + (rng.choice(REPEATS) if rng.random() < 0.45 else "")

    branches = rng.choice([1, 1, 2, 3])
    return "|".join("".join(item() for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))) for _ in range(branches))


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("looks", [False, True])
def test_agrees_with_the_regex_package(looks, search):
    judged = 0
    for seed in range(200 * ROUNDS):
        pattern = random_pattern(random.Random(seed), 2, looks)
        try:
            matches = language(regex.parse, pattern, search=search)
        except GrammarError as error:
            if "a lookbehind can hold" not in error.message:
                raise
            continue
        expected = getattr(oracle.compile(pattern), "search" if search else "fullmatch")
        assert [text for text in TEXTS if matches(text) != bool(expected(text))] == [], pattern
        judged += 1
    assert judged > 150 * ROUNDS
