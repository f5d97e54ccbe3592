"""mlx-lm with SmolLM2. On a CPU, MLX writes a few tokens a second, so the outputs are short."""

import re

import numpy as np
import pytest

import maskwright as mw

mx = pytest.importorskip("mlx.core", reason="MLX is not installed; .ci/mlx runs these tests")

from maskwright.integrations.mlx import LogitsProcessor  # noqa: E402

PATTERN = r"[0-9]{2}-[a-c]"
GRAMMAR = mw.Grammar.from_regex(PATTERN)


@pytest.fixture(scope="module")
def mlx_lm():
    return pytest.importorskip("mlx_lm", reason="mlx-lm is not installed; .ci/mlx runs these tests")


@pytest.fixture(scope="module")
def smol(mlx_lm):
    """`(model, tokenizer)`."""
    model, tokenizer = mlx_lm.load("HuggingFaceTB/SmolLM2-135M-Instruct")
    model.set_dtype(mx.float32)
    return model, tokenizer


@pytest.fixture(scope="module")
def poor_drafter(mlx_lm, smol):
    """A tiny model with random weights, whose drafts stand only where the constraint leaves no choice."""
    from mlx_lm.models.llama import Model, ModelArgs

    mx.random.seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
    return Model(ModelArgs(model_type="llama", rms_norm_eps=1e-5, vocab_size=49152, **sizes))


@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize(("width", "rows"), [(100, None), (70, [2, 0]), (140, [1])])
def test_apply_bitmask_does_as_for_numpy(dtype, width, rows):
    random = np.random.default_rng(0)
    bitmask = random.integers(-(2**31), 2**31, (3, 4), dtype=np.int32)
    expected = random.integers(-9, 9, (3, width)).astype(np.float32)
    logits = mx.array(expected).astype(getattr(mx, dtype))
    row = logits[0]
    mw.apply_bitmask(expected, bitmask, rows=rows)
    mw.apply_bitmask(logits, mx.array(bitmask) if rows else bitmask, rows=rows)
    assert logits.dtype == getattr(mx, dtype)
    np.testing.assert_array_equal(np.array(logits.astype(mx.float32)), expected)
    if rows is None:
        mw.apply_bitmask(row, bitmask[0])
        np.testing.assert_array_equal(np.array(row.astype(mx.float32)), expected[0])


def test_apply_bitmask_refuses_what_it_cannot_mask():
    with pytest.raises(TypeError, match="int32"):
        mw.apply_bitmask(mx.zeros((1, 32), mx.int32), mw.allocate_bitmask(1, 32))
    with pytest.raises(ValueError, match="only 1"):
        mw.apply_bitmask(mx.zeros((2, 32)), mw.allocate_bitmask(1, 32))


def test_sequences_are_told_apart_by_their_tokens(byte_vocab):
    processor = LogitsProcessor(["ab", "cd"], byte_vocab)

    def allowed(*tokens):
        logits = mx.zeros((1, 257))
        masked = processor(mx.array(tokens), logits)
        assert not mx.isinf(logits).any().item()
        return np.flatnonzero(np.isfinite(masked)).tolist()

    a, b, c, d, end = *b"abcd", 256
    assert allowed(1, 2) == allowed(3) == [a, c]
    assert [allowed(1, 2, a), allowed(3, c), allowed(1, 2, c)] == [[b], [d], [d]]
    assert allowed(1, 2, a, b) == allowed(1, 2, a, b, end) == allowed(1, 2, a, b, end, end) == [end]
    assert allowed(1, 2, a, b, end, 5) == [a, c]  # The next turn's prompt.
    with pytest.raises(ValueError, match="refuses"):
        allowed(3, c, b)


def test_drafts_change_nothing(mlx_lm, smol, poor_drafter):
    processor = LogitsProcessor(GRAMMAR, smol[1])

    def write(**options):
        replies = list(mlx_lm.stream_generate(*smol, "Seat", logits_processors=[processor], **options))
        return "".join(reply.text for reply in replies), {reply.from_draft for reply in replies}

    plain, _ = write()
    assert re.fullmatch(PATTERN, plain)
    assert write(draft_model=poor_drafter, num_draft_tokens=2) == (plain, {True, False})


def test_one_processor_serves_a_batch_within_its_budget(mlx_lm, smol):
    model, tokenizer = smol
    processor = LogitsProcessor(mw.Grammar.from_regex(r"[a-z][a-z ]+\$"), tokenizer, max_tokens=4)
    prompts = [tokenizer.encode(text) for text in ("The", "Once upon a")]
    with pytest.warns(mw.BudgetWarning):
        texts = mlx_lm.batch_generate(
            model, tokenizer, prompts, max_tokens=4, logits_processors=[processor]
        ).texts
    assert [bool(re.fullmatch(r"[a-z][a-z ]+\$", text)) for text in texts] == [True, True]
    assert texts[0] != texts[1]
    assert processor.closed_by_budget


def test_each_output_says_whether_the_budget_closed_it(byte_vocab, recwarn):
    processor = LogitsProcessor(mw.Grammar.from_regex("a+|b"), byte_vocab, max_tokens=4)

    def write(prompt, output):
        for length in range(len(output) + 1):
            processor(mx.array([prompt, *output[:length]]), mx.zeros((1, 257)))
        return processor.closed_by_budget

    assert [write(1, b"b"), write(2, b"aaa"), write(3, b"b")] == [False, True, True]
    assert [warning.category for warning in recwarn] == [mw.BudgetWarning]
    assert processor.closed_by_budget_in([b"b", b"aaa"]) == [False, True]
    processor.reset()
    assert not write(1, b"b")
