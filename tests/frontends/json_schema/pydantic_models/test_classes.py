"""pydantic 2 classes as schemas."""

import datetime
import enum
import json
import random
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest

import maskwright as mw
from tests.frontends.json_schema.support import check_values, walk


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"
    lives: int = pydantic.Field(ge=1, le=9)


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"
    colours: set[Colour]


class Owner(pydantic.BaseModel):
    id: uuid.UUID
    born: datetime.date
    balance: Decimal
    pet: Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
    home: tuple[int, bool]
    scores: dict[str, int]
    patience: float = float("inf")
    friend: "Owner | None" = None


def test_a_model_reads_what_is_written(byte_vocab):
    grammar, rng = mw.Grammar.from_json_schema(Owner, max_digits=4), random.Random(0)
    texts = list(filter(None, [walk(grammar, byte_vocab, rng, wander=150, longest=1500) for _ in range(20)]))
    assert len(texts) > 10
    for text in texts:
        Owner.model_validate_json(text)


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Decimal, ["-1.50", "1E+3", 2.5], ["", "abc", "1x"]),
        (
            pydantic.condecimal(max_digits=5, decimal_places=2, ge=0),
            ["999.99", "1.500", 12.5],
            ["1.234", "1000", "-1", 1.234, 1000],
        ),
        (pydantic.condecimal(max_digits=3), ["123", "1.23", "0.123"], ["1234", "12.34"]),
        (pydantic.UUID4, [str(uuid.UUID(int=5, version=4))], ["x", str(uuid.UUID(int=5, version=1))]),
        (dict[int, bool], [{"-1": True}], [{"a": True}]),
        (dict[pydantic.constr(pattern="^a"), int], [{"ab": 1}], [{"b": 1}]),
    ],
)
def test_a_class_bars_what_its_emitted_schema_lets_through(kind, good, bad):
    model = pydantic.RootModel[kind]
    grammar = mw.Grammar.from_json_schema(model)
    for text in map(json.dumps, good):
        model.model_validate_json(text)
        assert grammar.matches(text), text
    for text in map(json.dumps, bad):
        with pytest.raises(pydantic.ValidationError):
            model.model_validate_json(text)
        assert not grammar.matches(text), text


def test_what_a_model_writes_is_accepted():
    fields = {
        "id": uuid.UUID(int=5),
        "born": "2020-02-29",
        "balance": "-1.50",
        "home": (1, True),
        "patience": 1e-7,
    }
    friend = Owner(**fields, pet=Cat(lives=9), scores={})
    owner = Owner(**fields, pet=Dog(colours=set(Colour)), scores={"é": 1}, friend=friend)
    grammar = mw.Grammar.from_json_schema(Owner)
    assert grammar.matches(owner.model_dump_json())
    assert grammar.matches(owner.model_dump_json(indent=2))


def test_extra_keys_only_where_the_model_allows_them():
    class Open(pydantic.BaseModel, extra="allow"):
        cat: Cat

    check_values(Open, [{"cat": {"lives": 1}, "x": 1}], [{"cat": {"lives": 1, "x": 1}}])


def test_a_model_is_told_of_bounds_and_patterns_as_their_author_wrote_them(byte_vocab):
    class Booking(pydantic.BaseModel):
        name: str = pydantic.Field(pattern=r"^\w+$")
        day: datetime.date = pydantic.Field(ge=datetime.date(2020, 1, 1))
        site: pydantic.HttpUrl
        seats: int

    grammar = mw.Grammar.from_json_schema(Booking)
    assert mw.instruction_for(grammar).splitlines()[-4:] == [
        r"- name (string, matching ^\w+$)",
        "- day (string, a date as YYYY-MM-DD, at least 2020-01-01)",
        "- site (string, a URL)",
        "- seats (integer)",
    ]
    assert r"`pattern` ^\w+$" in mw.Matcher(grammar, byte_vocab).explain('{"name": "a b"').message


def test_a_field_that_is_read_only_from_a_nested_path_is_an_error():
    class Model(pydantic.BaseModel):
        city: str = pydantic.Field(validation_alias=pydantic.AliasPath("address", "city"))

    with pytest.raises(mw.GrammarError, match="nested path"):
        mw.Grammar.from_json_schema(Model)


@pytest.mark.parametrize(
    "name", ["date;ge=soon", "decimal;digits=9999", "duration;lt=1e999990", "uuid;version="]
)
def test_a_format_of_ours_with_bad_settings_is_an_error(name):
    with pytest.raises(mw.GrammarError, match="settings"):
        mw.Grammar.from_json_schema({"type": "string", "format": f"x-pydantic-{name}"})
