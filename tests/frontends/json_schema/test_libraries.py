"""Schemas as pydantic 2 and zod emit them."""

import datetime
import enum
import random
import uuid
from decimal import Decimal
from typing import Annotated, Literal

import pydantic

import maskwright as mw
from tests.frontends.json_schema.support import DRAFT_2020, check_values, walk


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
        try:
            Owner.model_validate_json(text)
        except pydantic.ValidationError as error:
            # Some releases of pydantic give a `Decimal` string no pattern.
            assert {problem["loc"][-1] for problem in error.errors()} == {"balance"}  # noqa: PT017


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


def test_zod_style():
    safe = {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991}
    email = (
        r"^(?!\.)(?!.*\.\.)([A-Za-z0-9_'+\-\.]*)[A-Za-z0-9_+-]@([A-Za-z0-9][A-Za-z0-9\-]*\.)+[A-Za-z]{2,}$"
    )
    properties = {
        "email": {"type": "string", "format": "email", "pattern": email},
        "counts": {"type": "object", "propertyNames": {"type": "string"}, "additionalProperties": safe},
        "note": {"anyOf": [{"not": {}}, {"type": "string"}]},
        "children": {"type": "array", "items": {"$ref": "#"}},
    }
    schema = {
        "$schema": DRAFT_2020,
        "type": "object",
        "properties": properties,
        "additionalProperties": False,
    }
    check_values(
        schema,
        [{"email": "a.b@example.com", "counts": {"x": 1}, "note": "n", "children": [{}]}],
        [{"email": "a@b"}, {"counts": {"x": 2**53}}, {"note": None}, {"children": [{"x": 1}]}],
    )
