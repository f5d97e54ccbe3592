import numpy as np
import pytest

from maskwright.decoding import Options
from maskwright.decoding.sampling import adjust, draw

LOGITS = np.log([0.1, 0.4, 0.2, 0.3])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({"temperature": 1}, [1, 4, 2, 3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1, "top_k": 3}, [0, 4, 2, 3]),
        ({"temperature": 1, "top_p": 0.6}, [0, 4, 0, 3]),
        ({"temperature": 1, "top_p": 0}, [0, 1, 0, 0]),
        ({"temperature": 1, "min_p": 0.4}, [0, 4, 2, 3]),
    ],
)
def test_draws_follow_the_distribution(options, weights):
    random, settings = np.random.default_rng(0), Options(**options)
    shares = np.bincount([draw(LOGITS, settings, random) for _ in range(2000)], minlength=4) / 2000
    assert shares == pytest.approx(np.array(weights) / sum(weights), abs=0.04)
    assert list(shares == 0) == [weight == 0 for weight in weights]


def test_infinite_logits_share_all_draws():
    logits, random = np.array([np.inf, 1e30, np.inf]), np.random.default_rng(0)
    assert {draw(logits, Options(temperature=1), random) for _ in range(50)} == {0, 2}


def test_bias_and_penalties():
    logits = np.array([2.0, -2.0, 2.0, 2.0])
    assert list(adjust(logits, [0], [1], Options(repetition_penalty=2))) == [1, -4, 2, 2]
    options = Options(presence_penalty=0.5, frequency_penalty=1, logit_bias={3: -np.inf})
    assert list(adjust(logits, [0], [1, 2, 2], options)) == [2, -3.5, -0.5, -np.inf]
    assert list(logits) == [2, -2, 2, 2]
