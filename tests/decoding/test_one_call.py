import json
import subprocess
import sys
from typing import Literal

import pydantic
import pytest

import maskwright as mw
from benchmarks.scripted import PROMPT, wishful_model


class City(pydantic.BaseModel):
    name: Literal["Paris", "Rome", "Oslo"]

    @pydantic.field_validator("name")
    @classmethod
    def is_not_paris(cls, name):
        if name == "Paris":
            raise ValueError("anywhere but Paris")
        return name


def test_a_pydantic_class_gives_an_instance_that_its_validators_passed(smol_model):
    city = mw.generate(smol_model, "What is the capital of France? Answer in JSON.", City, max_tokens=24)
    assert isinstance(city, City)
    assert city.name in ("Rome", "Oslo")


def test_messages_and_choices(smol_model):
    messages = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
    assert mw.generate(smol_model[0], messages, ["Rome", "Paris"]) == "Paris"


def test_each_kind_of_constraint(byte_vocab):
    model = wishful_model(byte_vocab, "x", "12")
    schema = {"type": "integer"}
    for constraint in (schema, json.dumps(schema), mw.Grammar.from_regex(r"\d+"), ["12", "13"]):
        assert mw.generate(model, "?", constraint, instruction=False) == "12"
    assert mw.generate(model, PROMPT, None) == "x"


def test_the_callers_validator_applies_beside_the_classes_own(byte_vocab):
    model = wishful_model(byte_vocab, *(json.dumps({"name": name}) for name in ("Paris", "Rome", "Oslo")))
    assert mw.generate(model, PROMPT, City).name == "Rome"
    assert mw.generate(model, PROMPT, City, validator=lambda text: "Rome" not in text).name == "Oslo"


def test_cut_off_output_is_never_returned(byte_vocab):
    with pytest.raises(mw.GenerationError, match="max_tokens") as caught:
        mw.generate(wishful_model(byte_vocab, '"abcdef"'), PROMPT, {"type": "string"}, max_tokens=3)
    assert caught.value.text == '"ab'


def test_misuse_says_what_to_do(byte_vocab):
    model = wishful_model(byte_vocab, "a")
    with pytest.raises(ValueError, match="for the n best"):
        mw.generate(model, PROMPT, ["a"], beams=2, n_best=2)
    with pytest.raises(TypeError, match="give the prompt as text or token ids"):
        mw.generate(model, [{"role": "user", "content": "hi"}], ["a"])
    with pytest.raises(TypeError, match="expected a causal language model"):
        mw.generate(object(), "hi", ["a"])


def test_the_decoder_needs_no_torch():
    code = "import sys, maskwright.decoding; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
