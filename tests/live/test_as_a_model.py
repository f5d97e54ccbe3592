"""The server's address as the model of `generate`, `stream` and `classify`."""

import os
from typing import Literal

import pydantic
import pytest

import maskwright as mw


class Trip(pydantic.BaseModel):
    city: mw.Quote
    by: Literal["air", "rail"]


@pytest.fixture
def model(server):
    return mw.Server(server.url, api_key=os.environ.get(f"{server.name.upper()}_API_KEY", ""))


def test_a_typed_value_is_streamed_and_has_its_fields(model):
    *partials, answer = mw.stream(model, "Fly to Oslo", Trip, think=False, max_tokens=60, trace=True)
    assert answer.value.city in "Fly to Oslo"
    assert partials
    assert 0 < answer.fields["/by"].probability < 1


def test_labels_are_scored(model):
    probabilities = mw.classify(model, "The capital of Norway is", ["Rome", "Oslo"])
    assert probabilities["Oslo"] > 0.8
