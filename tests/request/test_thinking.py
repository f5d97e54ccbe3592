"""A model that would think for ever, under each way in which a host shows us its thought."""

import numpy as np
import pytest

import maskwright as mw
from maskwright.request.progress import Progress, Step, fill_batch

NAMES = ["<|close|>", "<|sep|>", "<|channel|>", "<|message|>", "<|end|>", "<|start|>"]
SPECIAL = {name: 257 + index for index, name in enumerate(NAMES)}
VOCAB = mw.Vocabulary(
    [bytes([byte]) for byte in range(256)] + [None] * 7, eos_token_ids=[256], special_tokens=SPECIAL
)
END = [SPECIAL["<|close|>"], *b"think", SPECIAL["<|sep|>"]]
ANALYSIS = [SPECIAL["<|channel|>"], *b"analysis", SPECIAL["<|message|>"]]
FINAL = [SPECIAL["<|start|>"], *b"assistant", SPECIAL["<|channel|>"], *b"final", SPECIAL["<|message|>"]]


def allowed(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), count=VOCAB.size, bitorder="little")).tolist()


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, None),
        ({"answer_room": 20}, 20),
        ({"budget": True}, 50),
        ({"budget": True, "answer_room": 0}, 3),
        ({"budget": True, "answer_room": 1000}, 100 - len(END)),
    ],
    ids=str,
)
def test_thinking_is_ended_by_its_special_tokens_and_only_on_request(require, settings, kept):
    progress = Progress("r", require("[a-z]{3,}", vocab=VOCAB, room=100, settings=settings))
    progress.expect_reasoning("<|close|>think<|sep|>", ())
    forced, bitmask = {}, mw.allocate_bitmask(1, VOCAB.size)
    for position in range(100):
        fill_batch([Step(progress, [97] * position, [], 1, 1)], bitmask, 1)
        if len(tokens := allowed(bitmask[0])) == 1:
            forced[position] = tokens[0]
    assert forced == ({} if kept is None else dict(enumerate(END, 100 - kept - len(END))))


def harmony_tag():
    """The constraint that vLLM builds for gpt-oss."""

    def message(channel, content):
        return {
            "type": "tag",
            "begin": f"<|channel|>{channel}<|message|>",
            "content": content,
            "end": "<|end|>",
        }

    thought = [
        message("analysis", {"type": "any_text"}),
        {"type": "const_string", "value": "<|start|>assistant"},
    ]
    answer = message("final", {"type": "regex", "pattern": "[0-9]+"})
    elements = [{"type": "optional", "content": {"type": "sequence", "elements": thought}}, answer]
    return mw.Grammar.from_structural_tag(
        {"type": "structural_tag", "format": {"type": "sequence", "elements": elements}}
    )


@pytest.mark.parametrize("drafts", [0, 3])
@pytest.mark.parametrize(
    ("settings", "thought", "written", "mark"),
    [
        ({}, 500, 110, None),
        ({"budget": True}, 500, 49, "closed_by_budget"),
        ({"answer_room": 40}, 500, 69, "thinking_ended_early"),
        ({"budget": True}, 20, 20, None),
    ],
    ids=str,
)
def test_gpt_oss_gets_room_for_its_answer(require, settings, thought, written, mark, drafts):
    progress = Progress("r", require(harmony_tag(), vocab=VOCAB, room=120, settings=settings))
    answer = [SPECIAL["<|end|>"], *FINAL, *b"1234567890", SPECIAL["<|end|>"], 256]

    def wish(output):
        if answer[0] in output:
            return [*answer, 256, 256, 256][len(output) - output.index(answer[0])]
        return [*ANALYSIS, *b"a" * thought, answer[0]][len(output)]

    output, rows = [], mw.allocate_bitmask(drafts + 1, VOCAB.size)
    while len(output) < 120 and 256 not in output:
        guess = list(output)
        for _ in range(drafts):
            guess.append(wish(guess))
        guess = progress.valid_prefix(guess[len(output) :])
        fill_batch([Step(progress, output, guess)], rows, drafts + 1)
        for row, draft in zip(rows, [*guess, None], strict=False):
            token = wish(output) if wish(output) in allowed(row) else allowed(row)[0]
            assert progress.accept([token])
            output.append(token)
            if token != draft or token == 256 or len(output) == 120:
                break
    assert output == [*ANALYSIS, *b"a" * written, *answer][:120]
    assert progress.mark(output, at_limit=len(output) == 120) == mark
