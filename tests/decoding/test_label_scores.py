import pytest

import maskwright as mw
from tests.decoding.talkers import Talker, saying

LABELS = ["book_flight", "book_hotel", "weather"]


def biased(prompt):
    """It leans to the first label of a list, and answers in words where it is shown none."""
    weights = {"book_flight": 1, "book_hotel": 1, "weather": 9 if "rain" in prompt else 1}
    if "one of" in prompt:
        return weights | {"book_flight": 12}
    return {label.replace("_", " ") + ", I think": weight for label, weight in weights.items()}


def test_a_leaning_that_does_not_depend_on_the_question_is_taken_off(byte_vocab):
    model = Talker(byte_vocab, biased)
    answer = mw.generate(model, "Will it rain?", LABELS, trace=True)
    probabilities = mw.classify(model, "Will it rain?", LABELS)
    assert answer.value == next(iter(probabilities)) == "weather"
    assert answer.fields[""].probability == pytest.approx(probabilities["weather"])
    assert "".join(step.text for step in answer.trace[:-1]) == "weather"


def test_a_label_does_not_get_the_probability_of_a_longer_one(byte_vocab):
    assert mw.generate(saying(byte_vocab, {"tax_form": 7, "tax": 3}), "?", ["tax", "tax_form"]) == "tax_form"


def test_a_validator_gets_the_next_best_label(byte_vocab):
    model = saying(byte_vocab, {"a": 5, "b": 2, "c": 3})
    assert mw.generate(model, "?", ["a", "b", "c"], validator=lambda text: text != "a") == "c"
    with pytest.raises(mw.GenerationError, match="no other choice"):
        mw.generate(model, "?", ["a", "b"], validator=lambda text: False)
