"""`Multiple` against exact fractions."""

import itertools
import random
import re
from decimal import Decimal
from fractions import Fraction

import pytest

from maskwright import _core
from maskwright.ir import program
from maskwright.ir.nodes import Multiple
from tests.reference.generators import native_matcher

TEXTS = ["".join(chars) for length in range(5) for chars in itertools.product("0125.", repeat=length)]


def is_member(node, text):
    if not re.fullmatch(r"(0|[1-9][0-9]*)" + (r"(\.[0-9]+)?" if node.fraction else ""), text):
        return False
    value = Fraction(text) * 10**node.scale
    return value % node.step == 0 and node.low <= value and (node.high is None or value <= node.high)


def decimal_text(scaled, scale):
    return format(Decimal(f"{scaled}e-{scale}"), "f")


def random_multiple(rng):
    size, fraction = rng.choice([1, 2, 2, 3, 9, 17]), rng.random() < 0.6
    step = rng.choice([1, 2, 5, 25, 3, 7, rng.randrange(1, 10**size)])
    low = rng.choice([0, rng.randrange(10**size), rng.randrange(10 ** (size + 12))])
    high = rng.choice([None, low + rng.randrange(3 * step), low + 10**size * 9])
    return Multiple(step, rng.choice([0, 1, 2, size + 1]) * fraction, low, high, fraction)


@pytest.mark.parametrize("seed", range(60))
def test_membership_and_emptiness_are_exact(seed):
    node = random_multiple(random.Random(seed))
    loaded = program.load(node)
    first = -(-node.low // node.step) * node.step
    assert loaded.is_empty == (node.high is not None and first > node.high)
    last = (node.high or 10**60) // node.step * node.step
    near = [edge + k * node.step + off for edge in (first, last) for k in (-1, 0, 1) for off in (-1, 0, 1)]
    written = [
        decimal_text(value, node.scale) + tail for value in near if value >= 0 for tail in ("", "0", "01")
    ]
    assert [text for text in TEXTS + written if loaded.matches(text.encode()) != is_member(node, text)] == []


@pytest.mark.parametrize("seed", range(60))
def test_every_allowed_digit_leads_to_a_member(seed, byte_vocab):
    rng = random.Random(seed)
    while program.load(node := random_multiple(rng)).is_empty:
        pass
    matcher, text = native_matcher(node, byte_vocab, max_tokens=70), b""
    while options := [byte for byte in b"0123456789." if matcher.validate([byte])]:
        text += bytes([rng.choice(options)])
        assert matcher.accept(text[-1])
        assert matcher.is_complete == is_member(node, text.decode())
    assert matcher.is_complete


def test_the_next_bytes_are_exactly_those_of_some_member(byte_vocab):
    node = Multiple(step=7, scale=1, low=95, high=1300, fraction=True)
    members = [decimal_text(value, 1) for value in range(98, 1301, 7)]
    for prefix in {text[:length] for text in members for length in range(len(text))}:
        matcher = native_matcher(node, byte_vocab)
        assert matcher.accept_bytes(prefix.encode())
        expected = {text[len(prefix)] for text in members if text.startswith(prefix)}
        assert set(_core.next_bytes(matcher).decode()) == expected
