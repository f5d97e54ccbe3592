import codecs
import random

import pytest

import maskwright as mw
from maskwright.request.stops import StopFollower

SPECIAL = "<|im_start|>"


def follow(
    grammar, vocab, tokens, stop, *, at_once=1, include=False, end="", show_special=False, kind=mw.Matcher
):
    """The text that the client gets, and its stop string. Text waits for whole characters, as in a host."""
    follower, text, held = StopFollower(stop, kind(grammar, vocab), end), "", b""
    for start in range(0, len(tokens), at_once):
        before = len(text)
        for token in tokens[start : start + at_once]:
            held += vocab.tokens[token] or (SPECIAL.encode() if show_special else b"")
            piece, used = codecs.utf_8_decode(held)
            piece, held = (piece, b"") if used == len(held) else ("", held)
            follower.add(token, piece)
            text += piece
        if found := follower.find(len(text) - before, include=include):
            return text[: len(text) - found[1]], found[0]
    return text, None


@pytest.mark.parametrize("at_once", [1, 2, 20])
@pytest.mark.parametrize(
    ("text", "include", "found"),
    [
        ("ab,", False, ("ab,", None)),
        ("ab,cd,ef,", False, ("ab,cd", ",")),
        ("ab,cd,", True, ("ab,cd,", None)),
        ("ab,cdEND", False, ("ab,cdEND", None)),
        ("ab,cdend", False, ("ab,cd", "end")),
        ("ab,cd.", True, ("ab,cd.", ".")),
        ("ab,cd,?é,", False, ("ab,cd", ",")),
        ("ab?,cd,", False, ("ab?,cd,", None)),
    ],
)
def test_only_a_stop_after_a_whole_match_counts(byte_vocab, text, include, found, at_once):
    grammar, stop = mw.Grammar.from_regex(r"[a-z]+(,[a-z]+)+\.?"), [",", "end", "END", "."]
    assert follow(grammar, byte_vocab, text.encode(), stop, at_once=at_once, include=include) == found


@pytest.mark.parametrize(
    ("end", "text", "kept"),
    [
        ("</t>", "12;", None),
        ("</t>", "a;b</t>12;", "a;b</t>12"),
        ("</t>", "a</t>;", None),
        (None, "12;", None),
    ],
)
def test_reasoning_is_not_part_of_the_match(byte_vocab, end, text, kept):
    found = follow(mw.Grammar.from_regex("[0-9][0-9;]*"), byte_vocab, text.encode(), [";"], end=end)
    assert found == ((kept, ";") if kept else (text, None))


@pytest.mark.parametrize("shown", [False, True])
@pytest.mark.parametrize("ends_reasoning", [False, True])
def test_a_special_token_is_followed_whether_shown_or_not(smol_vocab, shown, ends_reasoning):
    grammar = mw.Grammar.from_regex("[a-z;]+")
    if not ends_reasoning:
        grammar = "a;" + mw.Grammar.token(SPECIAL) + grammar
    tokens = [*smol_vocab.encode("a;"), smol_vocab.special_tokens[SPECIAL], *smol_vocab.encode("b;c")]
    found = follow(grammar, smol_vocab, tokens, [";"], show_special=shown, end=SPECIAL * ends_reasoning)
    assert found == (f"a;{SPECIAL * shown}b", ";")


def test_it_agrees_with_matching_each_prefix_afresh(smol_vocab):
    dice, grammar = random.Random(0), mw.Grammar.from_regex("(?:[^,]*,[^,]*,)+[^,]*[a速😀]")
    fired = 0
    for _ in range(300):
        text = "".join(dice.choices(["a", "ab", ",", ", ", "速", "😀", "é"], k=14))
        stop, include = dice.sample([",", "速", ", ", "ba", "😀,", "aa"], 2), dice.random() < 0.5
        hits = [
            (i + len(each), i, each) for each in stop for i in range(len(text)) if text.startswith(each, i)
        ]
        cuts = [(text[: end if include else start], each) for end, start, each in sorted(hits)]
        expected = next((cut for cut in cuts if grammar.matches(cut[0])), (text, None))
        tokens, at_once = smol_vocab.encode(text), dice.randint(1, 4)
        assert follow(grammar, smol_vocab, tokens, stop, at_once=at_once, include=include) == expected
        fired += expected[1] is not None
    assert fired > 50


def test_the_matcher_sees_each_part_of_the_text_a_bounded_number_of_times(smol_vocab):
    seen = []

    class Counting(mw.Matcher):
        def accept(self, token):
            seen.append(1)
            return super().accept(token)

        def accept_bytes(self, data):
            seen.append(len(data))
            return super().accept_bytes(data)

        def rollback(self, steps):
            seen.append(steps)
            super().rollback(steps)

    grammar = mw.Grammar.from_json_schema({"type": "string", "maxLength": 100_000})
    text = '"' + "one word " * 4000
    tokens = smol_vocab.encode(text)
    assert follow(grammar, smol_vocab, tokens, [" "], kind=Counting) == (text, None)
    assert len(tokens) < sum(seen) < 3 * len(tokens)
