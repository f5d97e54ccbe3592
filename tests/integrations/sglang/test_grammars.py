"""Our grammar objects under SGLang's own wrapper for reasoning, and its walk of a tree of drafts.

The model of the live tests never reasons, and speculative decoding needs a GPU. Here token `n` is byte `n`.
"""

import numpy as np
import pytest

from maskwright.request.admission import Requirements

END = 256


@pytest.fixture
def grammar_for(byte_vocab):
    from sglang.srt.constrained.reasoner_grammar_backend import ReasonerGrammarObject

    from maskwright.integrations.sglang.backend import Backend, GrammarKey
    from maskwright.integrations.sglang.grammars import SglangGrammar

    def make(pattern, room=50, **reasoning):
        backend, source = Backend(byte_vocab, {}), GrammarKey(pattern)
        source.arguments = {"maskwright_budget": True, "maskwright_answer_room": 0}
        compiled = answer = backend.dispatch_regex(source)
        if reasoning:
            compiled = ReasonerGrammarObject(answer, token_filter_fn=backend.set_token_filter, **reasoning)
            compiled.maybe_init_reasoning(True)
        given = {"grammar": answer.load(), "vocab": byte_vocab, "decision": answer.decision}
        return SglangGrammar("id", compiled, Requirements(room=room, end_ids={END}, **given), 0)

    return make


def allowed(row):
    return np.flatnonzero(np.unpackbits(row.numpy().view(np.uint8), count=257, bitorder="little")).tolist()


def write(grammar, wanted, room=50):
    """The output of a model that writes `wanted` where it may."""
    from sglang.srt.sampling.grammar_mask import build_grammar_mask

    output = []
    while len(output) < room and not grammar.is_terminated():
        masks = build_grammar_mask([None, grammar], vocab_size=257, device="cpu").vocab_mask
        assert len(allowed(masks[0])) == 257
        choices, wish = allowed(masks[1]), [*wanted, END][min(len(output), len(wanted))]
        token = wish if wish in choices else choices[0]
        if (setback := grammar.review([token])) is None:
            grammar.accept_token(token)
            output.append(token)
        else:
            assert setback.error is None
    return bytes(token for token in output if token != END)


@pytest.mark.parametrize(
    ("reasoning", "wanted", "room", "text"),
    [
        ({}, b"hm</42", 9, b"hm</42"),
        ({}, b"hm" * 9, 8, b"hmhm</00"),
        ({}, b"hm", 9, b"hm</00"),
        ({"max_think_tokens": 3, "enable_token_filter": True}, b"hm" * 9, 20, b"hmh</00"),
        # The model may skip its reasoning, and must if there is no room for it.
        ({"think_start_id": ord("^")}, b"^hm</42", 9, b"^hm</42"),
        ({"think_start_id": ord("^")}, b"42", 9, b"42"),
        ({"think_start_id": ord("^")}, b"^hm</42", 4, b"00"),
        # The start of a tool call ends reasoning, and is part of the answer.
        ({"tool_start_ids": list(b"@")}, b"hm@(77777", 7, b"hm@(77)"),
        ({"tool_start_ids": list(b"@(")}, b"hm@(777777", 8, b"hm@(777)"),
    ],
)
def test_reasoning_ends_in_an_answer_within_the_budget(grammar_for, reasoning, wanted, room, text):
    grammar = grammar_for(r"[0-9]{2}|@\(7+\)", room, think_end_ids=list(b"</"), **reasoning)
    assert write(grammar, wanted, room) == text


def test_a_stage_that_fills_no_masks_still_marks_a_closed_output(grammar_for):
    grammar = grammar_for("1{20}|x", room=9)
    for token in (ord("x"), END):
        grammar.accept_token(token)
    assert grammar.progress.mark([ord("x"), END]) == "closed_by_budget"


def test_a_tree_of_drafts_gets_a_row_for_each_node_and_leaves_no_trace(grammar_for):
    import torch
    from sglang.srt.sampling.grammar_mask import traverse_tree

    grammar = grammar_for("ab|ac?d", think_end_ids=list(b"|"))
    grammar.accept_token(ord("h"))
    # The root, then `|` and `a`; under that `x`, `b` and `c` side by side.
    tokens = torch.tensor(list(b"h|axbc"))
    children, siblings = torch.tensor([1, 2, 3, -1, -1, -1]), torch.tensor([-1, -1, -1, 4, 5, -1])
    masks = grammar.allocate_vocab_mask(257, 6, "cpu")
    traverse_tree(children, siblings, tokens, grammar, masks, vocab_size=257)
    assert [allowed(masks[node]) for node in (1, 2, 4, 5)] == [list(b"a"), list(b"bcd"), [END], list(b"d")]
    assert grammar.review(list(b"m|ax")).keep == 3
    assert write(grammar, b"m|acd") == b"m|acd"
