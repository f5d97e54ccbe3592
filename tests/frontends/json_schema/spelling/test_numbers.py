import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import ROUNDS, check, language, refusal

TESTS = {
    "minimum": lambda value, bound: value >= bound,
    "maximum": lambda value, bound: value <= bound,
    "exclusiveMinimum": lambda value, bound: value > bound,
    "exclusiveMaximum": lambda value, bound: value < bound,
    "multipleOf": lambda value, step: value % step == 0,
}


def decimal(rng):
    digits = "".join(rng.choices("001599", k=rng.randint(1, 4)))
    return Decimal(rng.choice(["", "", "-"]) + digits).scaleb(-rng.randrange(4)) + 0


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_bounds_and_steps_are_exact(seed):
    rng = random.Random(seed)
    for _ in range(60):
        limits = {keyword: decimal(rng) for keyword in rng.sample(sorted(TESTS), rng.randint(1, 3))}
        if "multipleOf" in limits:
            limits["multipleOf"] = Decimal(rng.choice(["0.01", "0.1", "1", "0.25", "3", "10", "1.5"]))
        is_integer = rng.random() < 0.3
        matches = language({"type": ["null", "integer" if is_integer else "number"], **limits})
        near = [
            bound + Decimal(gap) for bound in limits.values() for gap in ("0", "1", "-1", "1e-4", "-1e-4")
        ]
        for number in near + [decimal(rng) for _ in range(60)]:
            plain = f"{number.normalize() + 0:f}"
            valid = all(
                TESTS[keyword](Fraction(number), Fraction(bound)) for keyword, bound in limits.items()
            )
            assert matches(plain) == (valid and not (is_integer and "." in plain)), (limits, plain)
            assert matches(plain + ("00" if "." in plain else ".0")) == (valid and not is_integer), (
                limits,
                plain,
            )
            assert valid or not matches(f"{number:e}"), (limits, number)


def test_any_number():
    check({"type": "number"}, ["-0", "1E+400", "0.0e-1"], ["01", "1.", ".5", "+1", "1e", "NaN"])


def test_exponents_follow_only_digits_that_are_in_range():
    check({"exclusiveMinimum": 0}, ["2.5e-07", "1e+16", "1E3"], ["0e0", "1e-400", "-1e1"])
    check({"minimum": 0, "maximum": 1}, ["1e-05"], ["1e1", "9e-1"])


def test_constants_are_values():
    check(
        {"enum": [1, 2.5, 1e-07]},
        ["1", "1.0", "2.50", "1e-07", "0.0000001"],
        ["true", "2.51", "1." + "0" * 20],
    )
    check({"not": {"enum": [0, 1]}}, ["0.5", "-1", "1.01"], ["0", "-0", "-0.0", "1.000", "1e0", "10e-1"])


def test_the_largest_floats():
    largest = 1.7976931348623157e308
    check({"minimum": -largest, "maximum": largest}, ["-1e300", "0.5", "9" * 308], ["2e308", "9" * 309])
    check({"minimum": 5e-324}, ["1"], ["0"])


def test_max_digits():
    check({"type": "number"}, ["-123.456", "1e10"], ["1234", "0.1234"], max_digits=3)
    check({"type": "integer", "minimum": 5000}, ["9999"], ["10000"], max_digits=2)
    check({"const": 12345}, ["12345"], [], max_digits=2)


def test_a_step_with_too_many_digits():
    schema = json.dumps({"items": {"multipleOf": 10**20 + 1}})
    error = refusal(schema)
    assert (error.pointer, error.keyword) == ("/items", "multipleOf")
    assert mw.Grammar.from_json_schema(schema, lenient=True).unenforced[0][:2] == ("/items", "multipleOf")
