import random

from maskwright.ir import charset
from maskwright.ir.nodes import MAX_CODE_POINT


def members(ranges):
    return {code for low, high in ranges for code in range(low, min(high, 99) + 1)}


def test_operations_agree_with_sets():
    rng = random.Random(0)
    for _ in range(300):
        ranges = [(low, low + rng.randrange(6)) for low in rng.choices(range(40), k=rng.randrange(8))]
        merged = charset.merge(ranges)
        assert members(merged) == members(ranges)
        assert all(merged[index - 1][1] + 1 < merged[index][0] for index in range(1, len(merged)))
        assert members(charset.complement(merged)) == set(range(100)) - members(ranges)
        assert charset.complement(charset.complement(merged)) == merged
        low = rng.randrange(40)
        assert charset.covers(merged, low, low + 2) == ({low, low + 1, low + 2} <= members(ranges))


def test_the_ends_of_unicode():
    assert charset.complement(()) == ((0, MAX_CODE_POINT),)
    assert charset.complement(charset.of("\0\U0010ffff")) == ((1, MAX_CODE_POINT - 1),)
