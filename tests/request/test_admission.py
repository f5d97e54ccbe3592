import pytest

import maskwright as mw
from maskwright.request.constraint import RequestError


@pytest.mark.parametrize(
    ("parameters", "named"),
    [
        ({"allowed_ids": [ord("x"), 256]}, "allowed_token_ids"),
        ({"bad_words": [b"3"]}, "bad_words"),
        ({"end_ids": {ord("3"), 256}, "bad_words": [b"x"]}, "stop_token_ids"),
        ({"ignore_eos": True}, "ignore_eos"),
        ({"room": 4, "settings": {"budget": True}}, "max_tokens"),
    ],
)
def test_a_conflict_names_its_parameter(require, parameters, named):
    with pytest.raises(RequestError, match=f"`{named}`") as caught:
        require("12345", **parameters).check()
    assert caught.value.field == named


def test_advice_is_in_the_hosts_words(require):
    with pytest.raises(
        RequestError, match=r'takes 5 tokens.*"host_arguments": \{"maskwright_budget": false\}'
    ):
        require("12345", room=4, settings={"budget": True}).check()


def test_the_end_token_needs_no_room_and_by_default_an_output_need_not_fit(require):
    assert require("12345", room=5, settings={"budget": True}).check().validate(list(b"12345")) == 5
    assert require("12345", room=1).check().tokens_left is None


def test_ids_that_the_model_has_no_logits_for_are_passed_over(require):
    beyond = {"end_ids": [256, 300], "allowed_ids": [*b"12", 256, 300], "bad_words": [[300], [-1]]}
    assert require("12", **beyond).check().validate([*b"12", 256]) == 3
    with pytest.raises(RequestError, match="`allowed_token_ids`"):
        require("12", allowed_ids=[300]).check()


@pytest.mark.parametrize(("drops", "position", "allowed"), [(True, 0, 1), (True, 3, 0), (False, 0, 0)])
def test_the_dummy_space_is_allowed_only_where_the_host_drops_it(
    require, compile_for, mistral_files, drops, position, allowed
):
    vocab = mw.Vocabulary.from_pretrained(mistral_files / "tokenizer.model.v1")
    grammar = compile_for({"choice": ["yes", "no"]})
    requirements = require(grammar, vocab=vocab, room=9, end_ids=[2], drops_leading_space=drops)
    assert requirements.matcher_from(position).validate(vocab.encode(" yes")) == allowed
