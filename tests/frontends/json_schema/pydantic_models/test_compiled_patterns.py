import dataclasses
import json
import re
from typing import Annotated, Optional

import pydantic
import pytest
from typing_extensions import NotRequired, TypedDict

import maskwright as mw

Code = Annotated[str, re.compile("[a-c]{2}  # Two letters.", re.IGNORECASE | re.VERBOSE)]


class Inner(pydantic.BaseModel):
    code: str


class Model(pydantic.BaseModel):
    other: Inner | None = None
    value: Code = pydantic.Field("aa", alias="code", description="A code.")


@dataclasses.dataclass
class Data:
    code: "Code"


class Keys(TypedDict):
    code: NotRequired[Code]


class Nested(pydantic.BaseModel):
    code: dict[str, list[Code | Inner | None]]


class Tree(pydantic.BaseModel):
    code: Optional["Code | Tree"]


@pytest.mark.parametrize(
    ("hint", "around"),
    [
        (Code, lambda text: text),
        (list[Code | None], lambda text: [None, text]),
        (Model, lambda text: {"other": {"code": "any"}, "code": text}),
        (Data, lambda text: {"code": text}),
        (Keys, lambda text: {"code": text}),
        (pydantic.RootModel[list[Code]], lambda text: [text]),
        (Nested, lambda text: {"code": {"a": [{"code": "any"}, text]}}),
        (Tree, lambda text: {"code": {"code": text}}),
    ],
)
def test_a_compiled_pattern_must_match_the_whole_text(hint, around):
    grammar = mw.Grammar.from_json_schema(pydantic.TypeAdapter(hint))
    verdicts = [grammar.matches(json.dumps(around(text))) for text in ("aB", "a", "abc", "ad", "ab\n")]
    assert verdicts == [True, False, False, False, False]


def test_the_field_keeps_its_default_and_its_description():
    assert mw.Grammar.from_json_schema(Model).matches("{}")
    assert "Two letters.): A code." in mw.instruction_for(Model)


@pytest.mark.filterwarnings("ignore:Possible nested set")
def test_a_pattern_that_we_would_read_differently_is_refused():
    with pytest.raises(mw.GrammarError, match="named class"):
        mw.Grammar.from_regex(re.compile("[[:alpha:]]"))
    with pytest.raises(TypeError, match="bytes"):
        mw.Grammar.from_regex(re.compile(b"a"))
