import dataclasses
import datetime
import enum
import re
from typing import Annotated, Literal, NewType, TypedDict

import pydantic
import pytest
from typing_extensions import NotRequired

import maskwright as mw
from benchmarks.scripted import PROMPT, wishful_model
from maskwright.decoding.python_types import labels_of


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@dataclasses.dataclass
class Point:
    x: int
    colour: Colour


class Note(TypedDict, total=False):
    text: str


class Film(TypedDict):
    year: "int"
    notes: NotRequired[list[Note] | None]


class Pet(pydantic.BaseModel):
    name: str


@pytest.mark.parametrize(
    ("hint", "wish", "value"),
    [
        (int, '{"answer": -12}', -12),
        (float, '{"answer":2\n}', 2.0),
        (bool, "false", False),
        (str, 'say "hi"', 'say "hi"'),
        (datetime.date, '"2024-02-29"', datetime.date(2024, 2, 29)),
        (Colour, "blue", Colour.BLUE),
        (Level, '{"answer": 2}', Level.HIGH),
        (Literal["yes", 'say "no"'], 'say "no"', 'say "no"'),
        (Literal[1, "a"], '"a"', "a"),
        (Point, '{"x": 1, "colour": "red"}', Point(1, Colour.RED)),
        (Film, '{"year": 1999}', {"year": 1999}),
        (list[Film], '[{"year": 1, "notes": [{}]}]', [{"year": 1, "notes": [{}]}]),
        (list[Pet], '[{"name": "Rex"}]', [Pet(name="Rex")]),
        (Pet | Point, '{"name": "Rex"}', Pet(name="Rex")),
        (int | None, '{"answer": null}', None),
        (dict[str, int], '{"a": 1}', {"a": 1}),
        (NewType("Id", int), '{"answer": 7}', 7),
        (pydantic.TypeAdapter(tuple[int, bool]), "[1, true]", (1, True)),
    ],
    ids=str,
)
def test_a_type_gives_a_value_of_it(byte_vocab, hint, wish, value):
    answer = mw.generate(wishful_model(byte_vocab, wish), PROMPT, hint)
    assert (answer, type(answer)) == (value, type(value))


def test_a_types_bounds_and_validators_hold(byte_vocab):
    def is_odd(number):
        assert number % 2
        return number

    hint = Annotated[int, pydantic.Field(le=5), pydantic.AfterValidator(is_odd)]
    assert mw.generate(wishful_model(byte_vocab, "9", "4", "3"), PROMPT, hint, instruction=False) == 3


def test_the_callers_validator_gets_a_number_without_the_object_around_it(byte_vocab):
    model = wishful_model(byte_vocab, '{"answer": 4}', '{"answer": 3}')
    assert mw.generate(model, PROMPT, int, validator=lambda text: text != "4") == 3


def test_an_option_of_a_schema_applies_to_a_string_too(byte_vocab):
    assert mw.generate(wishful_model(byte_vocab, '"abc"', '"ab"'), PROMPT, str, max_string_length=2) == "ab"


def test_a_compiled_pattern_gives_bare_text(byte_vocab):
    model = wishful_model(byte_vocab, "a-", "aB")
    assert mw.generate(model, PROMPT, re.compile("[a-z]{2}", re.IGNORECASE)) == "aB"


def test_a_function_gives_its_arguments_and_is_not_called(byte_vocab):
    def book(
        day: "datetime.date",
        seat: re.compile("[A-F][0-9]"),
        *others,
        bags: int = pydantic.Field(1, le=3),
        meal: Colour = Colour.RED,
    ):
        raise AssertionError

    wishes = [f'{{"day": "2030-01-02", "seat": "{seat}"}}' for seat in ("Z1", "B1")]
    arguments = mw.generate(wishful_model(byte_vocab, *wishes), PROMPT, book)
    assert arguments == {"day": datetime.date(2030, 1, 2), "seat": "B1", "bags": 1}


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (Colour, {"red": Colour.RED, "blue": Colour.BLUE}),
        (Level, {"LOW": Level.LOW, "HIGH": Level.HIGH}),
        (Literal["a", 2, True], {"a": "a", "2": 2, "true": True}),
        (iter("ab"), {"a": "a", "b": "b"}),
    ],
)
def test_a_type_gives_labels(labels, expected):
    assert labels_of(labels) == expected


def test_labels_that_are_written_alike_are_refused():
    with pytest.raises(mw.GrammarError, match="written alike"):
        labels_of(Literal[1, "1"])


def test_a_type_that_pydantic_does_not_know_is_named(byte_vocab):
    with pytest.raises(mw.GrammarError, match=r"slice.*has no JSON Schema"):
        mw.generate(wishful_model(byte_vocab), PROMPT, slice)
