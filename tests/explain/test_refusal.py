import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest

import maskwright as mw
from maskwright.explain import explain_text

AGE = {"type": "object", "properties": {"age": {"type": "integer", "maximum": 130}}, "required": ["age"]}
END = 256


def after(grammar, vocab, text, **options):
    matcher = mw.Matcher(grammar, vocab, **options)
    assert all(matcher.accept(token) for token in vocab.encode(text))
    return matcher


def test_a_real_token(llama_vocab):
    matcher = after(mw.Grammar.from_json_schema(AGE), llama_vocab, '{"age": ')
    (token,), steps = llama_vocab.encode("200"), matcher.num_steps
    found = matcher.explain(np.int64(token))
    assert found.message == "`/age`: 200 exceeds `maximum` 130"
    assert (found.token_id, found.token_text, found.byte, found.offset) == (token, "200", ord("0"), 10)
    assert (found.instance_path, found.schema_pointer, found.keyword) == (
        "/age",
        "/properties/age",
        "maximum",
    )
    assert json.loads(json.dumps(dataclasses.asdict(found)))["text_before"] == '{"age": 20'
    assert matcher.num_steps == steps
    assert matcher.explain(llama_vocab.encode("20")[0]) is None
    assert matcher.explain("20}") is None


def test_explains_exactly_what_is_refused(byte_vocab):
    matcher = mw.Matcher(mw.Grammar.from_json_schema(AGE), byte_vocab, max_tokens=16)
    for byte in b'{"age": 1}':
        for token in range(257):
            assert (matcher.explain(token) is None) == bool(matcher.validate([token]))
        assert matcher.accept(byte)


def test_end_token(byte_vocab):
    matcher = after(mw.Grammar.from_json_schema(AGE), byte_vocab, "{")
    found = matcher.explain(END)
    assert (found.reason, found.keyword, found.token_id) == ("incomplete", "required", END)
    assert "end token comes too early" in found.message
    assert matcher.accept_bytes(b'"age":1}')
    assert matcher.explain(END) is None
    assert matcher.accept(END)
    assert matcher.explain(ord(" ")).reason == matcher.explain(" ").reason == "finished"


def test_special_token(smol_vocab):
    matcher = mw.Matcher(mw.Grammar.from_regex(".*"), smol_vocab)
    found = matcher.explain(smol_vocab.special_tokens["<|im_start|>"])
    assert found.reason == "special_token"
    assert "<|im_start|>" in found.message


def test_expects_a_special_token(smol_vocab):
    matcher = mw.Matcher(mw.Grammar.token("<|im_start|>") + "a", smol_vocab)
    assert matcher.explain("<|im_start|>").expected == ("the special token <|im_start|>",)
    assert matcher.accept(smol_vocab.special_tokens["<|im_start|>"])
    assert matcher.explain("b").text_before == "<|im_start|>"


@pytest.mark.parametrize(
    "token", [-1, 257, 2**31, 2**64, 10**5000], ids=lambda token: str(token.bit_length())
)
def test_unknown_token(byte_vocab, token):
    found = mw.Matcher(mw.Grammar.from_choice(["a"]), byte_vocab).explain(token)
    assert found.reason == "unknown_token"
    assert "0 to 256" in str(found)


@pytest.mark.parametrize("wrong", [None, 1.0, True, [1]])
def test_neither_token_nor_text(byte_vocab, wrong):
    with pytest.raises(TypeError, match="token id"):
        mw.Matcher(mw.Grammar.from_choice(["a"]), byte_vocab).explain(wrong)


def test_banned_token_and_budget(byte_vocab):
    grammar = mw.Grammar.from_choice(["a", "b", "cccc"])
    matcher = mw.Matcher(grammar, byte_vocab, banned_token_ids=[ord("a")], max_tokens=3)
    assert [matcher.explain(ord(char)).reason for char in "acd"] == ["banned_token", "budget", "mismatch"]
    assert "3 left" in matcher.explain(ord("c")).message
    matcher = mw.Matcher(grammar, byte_vocab, allowed_token_ids=[ord("a"), END])
    assert "allowed_token_ids" in matcher.explain(ord("b")).message


def test_expects_whole_tokens(byte_vocab):
    assert mw.Matcher(mw.Grammar.token(ord("a")), byte_vocab).explain("b").expected == ("the token 'a'",)


def test_the_cap_on_thought_expects_the_marker(byte_vocab):
    grammar = mw.Grammar.from_choice(["a"]).after_reasoning(start_in_prompt=True, max_tokens=2)
    assert after(grammar, byte_vocab, "so").explain(ord("x")).expected == ("'</think>'",)


def test_report():
    found = explain_text(mw.Grammar.from_regex("é+\n(red|green)"), "éé\nblue")
    assert str(found) == "line 2, column 1: unexpected 'b'\n    blue\n    ^\nexpected: 'green', 'red'"
    assert found.offset == 5


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        ("[0-9]+", "1x", ("a digit", "the end of the output")),
        ('[^"]+', '"', ("any character but '\"'",)),
        ('"(red|rose|blue)"', "x", ("'\"blue\"'", "'\"r'")),
        ("[a-p]", "z", ("'a' to 'p'",)),
        ("é|ü", "a", ("'é'", "'ü'")),
        ("a", "ab", ("the end of the output",)),
    ],
)
def test_expected(pattern, text, expected):
    assert explain_text(mw.Grammar.from_regex(pattern), text).expected == expected


def test_characters_and_bytes():
    grammar = mw.Grammar.from_regex("aé+")
    found = explain_text(grammar, "aü")
    assert (found.message, found.column, found.offset, found.byte) == ("unexpected 'ü'", 2, 2, 0xBC)
    assert "not valid UTF-8" in explain_text(grammar, b"a\xff").message
    assert "not valid UTF-8" in explain_text(mw.Grammar.from_regex(".*"), "a\ud800").message
    assert explain_text(grammar, b"a\xc3").reason == "incomplete"
    assert explain_text(grammar, "aéé") is None


def test_control_characters_stay_text():
    grammar = mw.Grammar.from_json_schema({"additionalProperties": {"enum": ["\x1b[2J"]}})
    report = str(explain_text(grammar, '{"\\u001b\\n": "\x1b]0;"}'))
    assert all(line.isprintable() for line in report.split("\n"))


def test_costs_nothing_until_asked():
    script = (
        "import sys, maskwright as mw\n"
        "mw.Matcher(mw.Grammar.from_regex('a'), mw.Vocabulary([b'a', None], eos_token_ids=[1])).accept(1)\n"
        "sys.exit('maskwright.explain.trace' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
