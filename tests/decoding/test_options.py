import math

import numpy as np
import pytest

from maskwright.decoding import Options


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 0},
        {"max_tokens": 1.5},
        {"max_tokens": True},
        {"temperature": -1},
        {"temperature": math.nan},
        {"temperature": "hot"},
        {"temperature": "1"},
        {"stream": "no"},
        {"top_p": 1.1},
        {"top_k": 0},
        {"seed": 2**64},
        {"beams": None},
        {"n_best": 2},
        {"on_violation": "retry"},
        {"stop": [""]},
        {"stop": b"x"},
        {"stop_in_match": "sometimes"},
        {"logit_bias": {"1": 1}},
        {"logit_bias": {1: math.nan}},
        {"processors": [1]},
        {"validator": "yes"},
    ],
    ids=str,
)
def test_a_bad_value_is_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Options(**options)


def test_beams_do_not_sample():
    with pytest.raises(ValueError, match="temperature 0"):
        Options(beams=2, temperature=0.5)


def test_numpys_numbers_are_numbers():
    options = Options(seed=np.uint64(2**64 - 1), top_p=np.float32(0.5), logit_bias={np.int32(7): -np.inf})
    assert (options.seed, options.top_p, options.logit_bias) == (2**64 - 1, 0.5, {7: -math.inf})


def test_one_stop_string_is_not_split_into_characters():
    assert Options(stop="end").stop == Options(stop=["end"]).stop == ("end",)
