import numpy as np
import pytest

import maskwright as mw
from maskwright.integrations.processors import OutputTracker

END = 256


def tracker_for(pattern, vocab, capacity=None, **options):
    return OutputTracker(mw.Matcher(mw.Grammar.from_regex(pattern), vocab, **options), capacity)


def follow(tracker, *tokens):
    return tracker.follow(np.array(tokens))


def allowed(tracker, position):
    bits = np.unpackbits(tracker.bitmask([position]).view(np.uint8), bitorder="little")
    return np.flatnonzero(bits).tolist()


def test_a_sequence_continues_an_earlier_one_by_one_token(byte_vocab):
    tracker = tracker_for("abc|cd", byte_vocab)
    assert allowed(tracker, tracker.begin(np.array([*b"p"]))) == [*b"ac"]
    assert follow(tracker, *b"pab") is None
    assert follow(tracker, *b"qa") is None
    steps = [b"pa", b"pc", b"pab", b"pa", b"p"]
    assert [bytes(allowed(tracker, follow(tracker, *step))) for step in steps] == [
        b"b",
        b"d",
        b"c",
        b"b",
        b"ac",
    ]


def test_a_refused_token_ends_the_output_and_is_explained(byte_vocab):
    tracker = tracker_for("ab", byte_vocab)
    tracker.begin(np.array([*b"p"])).raise_if_refused()
    for position in (follow(tracker, *b"p!"), follow(tracker, *b"p!a")):
        assert allowed(tracker, position) == [END]
        with pytest.raises(ValueError, match=r"refuses .*!"):
            position.raise_if_refused()


def test_a_host_that_goes_on_after_an_end_token_is_offered_the_others(byte_vocab):
    tracker = tracker_for("a?", byte_vocab, eos_token_ids=[0, 1])
    tracker.begin(np.array([9]))
    steps = [[9, 1], [9, 1, END], [9, 1, END, 0]]
    assert [allowed(tracker, follow(tracker, *step)) for step in steps] == [[0, END], [0], [0]]


def test_only_the_positions_used_last_are_remembered(byte_vocab):
    tracker = tracker_for("a+", byte_vocab, capacity=2)
    for prompt in (1, 2):
        tracker.begin(np.array([prompt]))
    follow(tracker, 1)
    tracker.begin(np.array([3]))
    assert follow(tracker, 2, *b"a") is None
    assert follow(tracker, 1, *b"a") is not None


@pytest.mark.parametrize(
    ("pattern", "max_tokens", "output", "is_closed"),
    [
        ("a+", None, b"aaa", False),
        ("a+", 5, b"aaa", False),
        ("a+", 4, b"aaa", True),  # Only the mask of the end token is narrowed.
        ("aaa", 4, b"aaa", False),
        ("a+b", 4, b"aab", True),
        ("a|bbbbb", 4, b"a", True),
    ],
)
def test_the_mark_is_the_matchers_although_the_last_token_is_never_seen(
    byte_vocab, pattern, max_tokens, output, is_closed
):
    tracker = tracker_for(pattern, byte_vocab, max_tokens=max_tokens)
    tracker.bitmask([tracker.begin(np.array([0]))])
    for length in range(1, len(output) + 1):
        tracker.bitmask([follow(tracker, 0, *output[:length])])
    matcher = tracker.start.fork()
    assert all(map(matcher.accept, [*output, END]))
    assert tracker.closed_by_budget is matcher.closed_by_budget is is_closed
    assert tracker.was_closed(output) is tracker.was_closed([*output, END, 0, 0]) is is_closed
