import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest

import maskwright as mw
from tests.frontends.json_schema.support import DRAFT_4, ROUNDS, check, language, refusal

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
            valid &= not (is_integer and "." in plain)
            assert matches(plain) == valid, (limits, plain)
            assert matches(plain + ("00" if "." in plain else ".0")) == valid, (limits, plain)
            for shift in range(-6, 8):
                text = with_exponent(number, shift, rng)
                has_step = is_integer or "multipleOf" in limits
                is_usual = number and (shift == 0 or (-2 <= shift <= 3 and not has_step))
                assert matches(text) == valid if is_usual else valid or not matches(text), (limits, text)


def with_exponent(number, shift, rng):
    """The number in scientific notation, with a mantissa of the order of `10**shift`."""
    exponent = number.adjusted() - shift
    return f"{number.scaleb(-exponent):f}" + rng.choice(["e{}", "E{:+}", "e{:+03}"]).format(exponent)


def test_any_number():
    check({"type": "number"}, ["-0", "1E+400", "0.0e-1"], ["01", "1.", ".5", "+1", "1e", "NaN"])


@pytest.mark.parametrize(
    ("schema", "accept", "reject"),
    [
        ({"exclusiveMinimum": 0}, "2.5e-07 1e+16 1E3 15e3 0.5e2 1e-300", "0e0 1e-400 -1e1"),
        ({"minimum": 0, "maximum": 1}, "1e-05 9e-1 3.2e-8 25e-2 1e0 0.0e+00", "1e1 3.2 11e-1 1.01e0"),
        ({"minimum": 0, "maximum": 10**9}, "123456e3 123456789e-6 1e9", "1234567e3 1.1e9"),
        ({"minimum": 1000}, "2.4E+9 1e3 123456789e3 1e400", "2.4e1 9.99e2 1e-3"),
        ({"minimum": -90, "exclusiveMaximum": -0.5}, "-9e1 -5.1e-1", "-5e-1 -9.1e1 9e1"),
        ({"type": "integer"}, "5.0 1e6 150000e3 2.5e3 -15E+3 6.02214076e23 1e100", "5.5 1e-1 2.55e1 1e400"),
        ({"type": "integer", "maximum": 65535}, "6.5e4 6.5535e4 65e3", "6.6e4 1e5 6.55351e4"),
        ({"multipleOf": 0.25}, "2.5e-1 1.75e0 1e6 1.2345e30", "1e-1 1.1e0"),
        ({"multipleOf": 7}, f"1.4e1 7e14 14.0 {7 * 10**30}", f"1e1 1.61e72 {7 * 10**30}.0"),
    ],
)
def test_scientific_notation_under_bounds_and_steps(schema, accept, reject):
    check(schema, accept.split(), reject.split())


@pytest.mark.parametrize(
    ("schema", "mistake"),
    [
        ({"type": "integer"}, "19.99"),
        ({"type": "integer", "minimum": 0, "maximum": 10**6}, "1250.75"),
        ({"type": "integer"}, "0.5"),
        ({"multipleOf": 0.01}, "19.999"),
        ({"const": 10**20}, "1e+000"),
    ],
)
def test_a_mistake_is_not_led_into_an_exponent(schema, mistake, byte_vocab):
    assert not mw.Matcher(mw.Grammar.from_json_schema(schema), byte_vocab).accept_bytes(mistake.encode())


def test_integers_are_bare_in_draft_4_and_on_request():
    check({"type": "integer", "format": "x-bare-integer", "minimum": 0}, ["1"], ["1.0", "1e1"])
    check({"$schema": DRAFT_4, "type": "integer"}, ["1"], ["1.0", "1e1"])
    check({"type": "integer"}, ["1"], ["1.0", "1e1"], max_digits=19)


def test_a_step_does_not_cut_a_long_bound():
    schema = {"type": "integer", "multipleOf": 7, "minimum": 10**32, "maximum": 10**40}
    check(schema, [str(7 * 10**38)], [str(7 * 10**38 + 1), str(7 * 10**40), "7"])


def test_constants_are_values():
    check(
        {"enum": [1, 2.5, 1e-07]},
        ["1", "1.0", "2.50", "1e-07", "0.0000001"],
        ["true", "2.51", "1." + "0" * 20],
    )
    check({"enum": [0.001, -0.00025, 1000, 1]}, ["1e-3", "-2.5E-04", "1.0e+3"], ["1e-2", "2.5e-4", "1e4"])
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
