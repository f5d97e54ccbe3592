import datetime

import pydantic
import pytest

import maskwright as mw
from maskwright.decoding import Decoder
from maskwright.decoding.task import Task
from tests.decoding.talkers import saying

DAYS = {
    '{"day": "03.02.2027", "n": 1}': 90,
    '{"day": "2027-02-03", "n": 1}': 9,
    '{"day": "2027-03-02", "n": 1}': 1,
}


class Booking(pydantic.BaseModel):
    day: datetime.date
    n: int


def test_a_date_that_the_mask_bends_is_chosen_again_and_says_so(byte_vocab):
    model = saying(byte_vocab, DAYS)
    answer = mw.generate(model, "On 03.02.2027", Booking, think=False, trace=True)
    assert answer.value == Booking(day="2027-02-03", n=1)
    assert (answer.fields["/day"].overrode, answer.fields["/n"].overrode) == (True, False)
    assert answer.fields["/day"].probability == pytest.approx(0.09)
    assert mw.generate(model, "On 03.02.2027", Booking, think=False, on_violation="abort").day.year == 300


@pytest.mark.parametrize(
    ("constraint", "replies", "expected"),
    [
        (mw.Grammar.from_regex(r"\d{4}-\d\d"), {"02/2027": 9, "2027-02": 1}, "2027-02"),
        ({"type": "array", "items": {"type": "integer"}}, {"[2.5, 4]": 9, "[3, 4]": 1}, "[3, 4]"),
        ({"enum": ["pediatrics", "feet"]}, {'"pedicure"': 9, '"feet"': 1}, '"feet"'),
    ],
)
def test_other_kinds_of_value(byte_vocab, constraint, replies, expected):
    assert mw.generate(saying(byte_vocab, replies), "?", constraint, think=False) == expected


def test_a_refused_ending_does_not_change_the_value_before_it(byte_vocab):
    schema = {"type": "array", "items": {"type": "integer"}, "minItems": 2}
    model = saying(byte_vocab, {"[5]": 95, "[50, 1]": 4, "[5, 1]": 1})
    assert mw.generate(model, "?", schema, think=False) == "[5, 1]"


def test_a_validator_can_still_refuse_the_new_value(byte_vocab):
    model = saying(byte_vocab, DAYS)
    found = mw.generate(model, "?", Booking, think=False, validator=lambda text: "2027-02-03" not in text)
    assert found.day == datetime.date(2027, 3, 2)


def test_a_stream_holds_back_a_value_that_may_be_chosen_again(byte_vocab):
    model = saying(byte_vocab, DAYS)
    job = Task(Booking, {"think": False, "max_depth": 1}).start(model, "?", stream=True).job
    decoder = Decoder(model)
    pieces = list(decoder.stream(decoder.add(job)))
    assert "".join(pieces) == '{"day": "2027-02-03", "n": 1}'
    assert len(pieces) > 2


def test_a_stream_can_go_back_before_a_stop_string_that_it_avoided(byte_vocab):
    model = saying(byte_vocab, {"12x": 9, "12345;6": 1})
    options = {"think": False, "stop": "3", "stop_in_match": "if_needed"}
    job = Task(mw.Grammar.from_regex("12(345)?;6"), options).start(model, "?", stream=True).job
    decoder = Decoder(model)
    assert "".join(decoder.stream(decoder.add(job))) == "12;6"
