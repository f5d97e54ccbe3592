import re

import pytest
import torch
import transformers

import maskwright as mw
from maskwright.integrations.transformers import LogitsProcessor

PATTERN = r"\[(ab|cd){2,}: [0-9]{2,9}\]"
END = 256
LIMIT = 18


def random_model(seed):
    """Wider than the vocabulary, as many models are."""
    torch.manual_seed(seed)
    sizes = {"vocab_size": 300, "n_embd": 16, "n_layer": 1, "n_head": 2, "initializer_range": 0.3}
    config = transformers.GPT2Config(**sizes, bos_token_id=END, eos_token_id=END, pad_token_id=257)
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.fixture
def processor(byte_vocab):
    return LogitsProcessor(mw.Grammar.from_regex(PATTERN), byte_vocab, max_new_tokens=LIMIT)


def generate(processor, prompts, **options):
    width = max(map(len, prompts))
    ids = torch.tensor([[257] * (width - len(prompt)) + list(prompt) for prompt in prompts])
    rows = random_model(0).generate(
        ids, attention_mask=(ids != 257).long(), logits_processor=[processor], max_new_tokens=LIMIT, **options
    )
    texts = [bytes(row[: row.index(END)]).decode() for row in rows[:, width:].tolist()]
    assert all(re.fullmatch(PATTERN, text) for text in texts), texts
    return texts


@pytest.mark.parametrize("beams", [1, 4])
def test_a_left_padded_batch_equals_its_rows_alone(processor, beams):
    prompts = [b"a", b"a longer prompt", b"[ab", b"other"]
    together = generate(processor, prompts, num_beams=beams)
    assert together == [generate(processor, [prompt], num_beams=beams)[0] for prompt in prompts]
    assert len(set(together)) > 1


@pytest.mark.parametrize("options", [{"do_sample": True, "top_k": 3}, {"num_beams": 6}], ids=str)
def test_several_sequences_for_each_prompt(processor, options):
    assert len(set(generate(processor, [b"x", b"yz"], num_return_sequences=6, **options))) > 6


def test_assisted_generation_changes_nothing(processor):
    prompts = [b"[abcdab: 12] [cd!"]
    plain = generate(processor, prompts)
    assert generate(processor, prompts, assistant_model=random_model(1)) == plain
    assert generate(processor, prompts, prompt_lookup_num_tokens=4) == plain


def test_the_constraint_wins_where_another_processor_leaves_nothing(processor):
    generate(processor, [b"x"], bad_words_ids=[[ord(":")]], do_sample=True)


def test_a_conversation_goes_on_with_the_same_processor(processor):
    [reply] = generate(processor, [b"x"])
    generate(processor, [[*b"x", *reply.encode(), END, *b"again"]])


def test_a_prompt_that_reads_like_more_output_is_a_prompt(processor):
    generate(processor, [b"x"])
    generate(processor, [b"x[ababab"])


def test_reset_makes_a_prompt_of_the_last_one_plus_a_token(processor):
    generate(processor, [b"x"])
    processor.reset()
    generate(processor, [b"x["])


@pytest.mark.parametrize(
    "options",
    [
        {"do_sample": True, "num_return_sequences": 12},
        {"num_beams": 12, "num_return_sequences": 12},
        {"do_sample": True, "assistant_model": random_model(1)},
        {"do_sample": True, "prompt_lookup_num_tokens": 3},
    ],
    ids=["rows", "beams", "assistant", "lookup"],
)
def test_each_row_says_whether_the_budget_closed_it(byte_vocab, options):
    # After `b` the output ends in good time. After `a` the budget must take tokens away.
    processor = LogitsProcessor(
        mw.Grammar.from_regex("a[xy]{2}(z{9}|!)|b[xy]{3}"), byte_vocab, max_new_tokens=6
    )
    model, prompt, seen = random_model(0), torch.tensor([[*b"axxz bxy a"]]), set()
    for seed in range(8):
        torch.manual_seed(seed)
        rows = model.generate(prompt, logits_processor=[processor], max_new_tokens=6, **options)
        expected = (rows[:, prompt.shape[1]] == ord("a")).tolist()
        assert processor.closed_by_budget_in(rows) == expected
        assert processor.closed_by_budget >= any(expected)
        seen.update(expected)
    assert seen == {True, False}


def test_the_mark_is_for_the_last_call_and_counts_the_last_mask(byte_vocab):
    processor = LogitsProcessor(mw.Grammar.from_regex("a+"), byte_vocab, max_new_tokens=4)
    for favourite, length in [(ord("a"), 5), (END, 3)]:
        options = {"max_new_tokens": 4, "sequence_bias": [[[favourite], 99.0]]}
        rows = random_model(0).generate(torch.tensor([[1]]), logits_processor=[processor], **options)
        assert (rows.shape[1], rows[0, -1]) == (length, END)
        assert [processor.closed_by_budget] == processor.closed_by_budget_in(rows) == [favourite != END]


def test_an_output_is_cut_off_unless_the_processor_is_given_a_budget(byte_vocab):
    processor = LogitsProcessor(mw.Grammar.from_regex("a+b"), byte_vocab)
    options = {"max_new_tokens": 4, "sequence_bias": [[[ord("a")], 99.0]]}
    rows = random_model(0).generate(torch.tensor([[1]]), logits_processor=[processor], **options)
    assert (bytes(rows[0, 1:].tolist()), processor.closed_by_budget) == (b"aaaa", False)


def test_rows_may_change_places_and_scores_are_not_touched(processor):
    def allowed(*rows):
        scores = torch.zeros(len(rows), 300)
        masked = processor(torch.tensor([list(row) for row in rows]), scores)
        assert not scores.any()
        return [row.isfinite().nonzero().flatten().tolist() for row in masked]

    allowed(b"p", b"q")
    allowed(b"p[", b"q[")
    assert allowed(b"p[a", b"q[c") == [[*b"b"], [*b"d"]]
    assert allowed(b"q[c", b"p[a", b"p[!") == [[*b"d"], [*b"b"], [END]]
    assert allowed(b"q[") == [[*b"ac"]]


def test_a_real_model_and_its_tokenizer(smol_model):
    model, tokenizer = smol_model
    processor = LogitsProcessor(mw.Grammar.from_choice([" Rome", " Paris"]), tokenizer)
    inputs = tokenizer(["The capital of France is", "The capital of Italy is"], return_tensors="pt")
    rows = model.generate(**inputs, logits_processor=[processor], max_new_tokens=8, num_beams=2)
    assert [row.split()[-1] for row in tokenizer.batch_decode(rows, skip_special_tokens=True)] == [
        "Paris",
        "Rome",
    ]
