import copy
import random

import numpy as np
import pytest
import torch
import transformers

import maskwright as mw
from benchmarks.scripted import FaultySampler
from maskwright.decoding import Decoder, Options
from maskwright.integrations.transformers import TransformersModel, hybrid

SMALL = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
GROUPED = {**SMALL, "intermediate_size": 16, "num_key_value_heads": 1}
LINEAR = {
    **GROUPED,
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 8,
    **dict.fromkeys(("linear_key_head_dim", "linear_value_head_dim"), 4),
    **dict.fromkeys(("linear_num_key_heads", "linear_num_value_heads"), 2),
}
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 1, "moe_intermediate_size": 8}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 8, "mamba_d_state": 4, "mamba_chunk_size": 8}
HYBRIDS = {
    "lfm2": {**GROUPED, "layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": LINEAR,
    "qwen3_next": {**LINEAR, **EXPERTS, "shared_expert_intermediate_size": 8},
    "granitemoehybrid": {
        **GROUPED,
        **MAMBA,
        "layer_types": ["mamba", "attention"],
        "num_local_experts": 0,
        "shared_intermediate_size": 8,
    },
    "llama4_text": {
        **GROUPED,
        "head_dim": 8,
        "intermediate_size_mlp": 16,
        "num_local_experts": 2,
        "no_rope_layers": [1, 0],
        "attention_chunk_size": 4,
        "floor_scale": 16,
    },
    "falcon_h1": {**GROUPED, **MAMBA, "mamba_d_ssm": 32},
    "jamba": {**GROUPED, "attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 1},
}
# Rotary, learned and ALiBi positions, a sliding window, a model that gets no cache, and recurrent states.
ARCHITECTURES = {
    "llama": GROUPED,
    "gpt2": SMALL,
    "bloom": SMALL,
    "mistral": {**GROUPED, "sliding_window": 4},
    "mamba": {**SMALL, "state_size": 4},
    **HYBRIDS,
}
THRESHOLD = 12
LONG_ROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0, 1.1, 1.2, 1.3],
    "long_factor": [2.0, 4.0, 6.0, 8.0],
}
STRETCHED = {**GROUPED, "max_position_embeddings": 96, "pad_token_id": 0}
PAST_THRESHOLD = {**LONG_ROPE, "factor": 8.0, "original_max_position_embeddings": THRESHOLD}
# Rotary positions whose frequencies depend on the length of the sequence.
SCALED_ROPES = {
    "phi3": {**STRETCHED, "original_max_position_embeddings": THRESHOLD, "rope_parameters": LONG_ROPE},
    "llama": {**STRETCHED, "rope_parameters": PAST_THRESHOLD},
    "phimoe": {
        **STRETCHED,
        "num_local_experts": 2,
        "rope_parameters": {**PAST_THRESHOLD, "short_mscale": 1.0, "long_mscale": 1.5},
    },
    "gemma3_text": {
        **STRETCHED,
        "head_dim": 8,
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {"sliding_attention": {"rope_type": "default"}, "full_attention": PAST_THRESHOLD},
    },
    "qwen2": {
        **GROUPED,
        "max_position_embeddings": THRESHOLD,
        "rope_parameters": {"rope_type": "dynamic", "factor": 4.0},
    },
}


def random_model(architecture, tokenizer, sizes=ARCHITECTURES):
    torch.manual_seed(0)
    ends = {"bos_token_id": 1, "eos_token_id": 2, "initializer_range": 0.3}
    config = transformers.AutoConfig.for_model(architecture, **copy.deepcopy(sizes[architecture]), **ends)
    return TransformersModel(transformers.AutoModelForCausalLM.from_config(config).eval(), tokenizer)


@pytest.fixture(scope="module")
def smol(smol_model):
    return TransformersModel(*smol_model)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_cached_batches_equal_plain_forward_passes(architecture, smol):
    model, rng = random_model(architecture, smol.tokenizer), random.Random(0)

    def more(count):
        return rng.choices(range(50), k=count)

    sequences = [more(3), more(9)]
    for step in range(30):
        logits = model.logits(sequences)
        with torch.inference_mode():
            expected = [model.model(torch.tensor([sequence])).logits[0, -1] for sequence in sequences]
        np.testing.assert_allclose(logits, torch.stack(expected), atol=2e-4)
        sequences = [sequence + more(1) for sequence in sequences]
        if step % 3:
            old = rng.choice(sequences)
            draft = old + more(2)
            changes = [[old[: rng.randrange(len(old))] + more(1)], [old + more(5)], [more(60)], [more(1)]]
            sequences = [*rng.sample(sequences, 2), *rng.choice([*changes, [draft[:-1], draft, old]])]


@pytest.mark.parametrize("architecture", SCALED_ROPES)
def test_scaled_rope_equals_plain_forward_passes_on_both_sides_of_its_threshold(architecture, smol):
    model = random_model(architecture, smol.tokenizer, SCALED_ROPES)
    unused = copy.deepcopy(model.model)
    first, second = (random.Random(seed).choices(range(50), k=30) for seed in (1, 2))
    calls = [[first[:length]] for length in range(THRESHOLD - 2, THRESHOLD + 4)]
    calls += [[first[:THRESHOLD]], [first[:5]], [first], [first[:20]], [first[:THRESHOLD]]]  # Rewinds.
    calls += [[first[:length], second[: length + 6]] for length in range(4, THRESHOLD + 3)]
    calls += [[second[:length] for length in range(THRESHOLD - 1, THRESHOLD + 3)]]  # A draft.
    for sequences in calls:
        with torch.inference_mode():
            # Each gets a fresh copy, since dynamic NTK remembers the longest sequence that it has seen.
            expected = [copy.deepcopy(unused)(torch.tensor([each])).logits[0, -1] for each in sequences]
        np.testing.assert_allclose(model.logits(sequences), torch.stack(expected), atol=2e-4)


def test_long_rope_keeps_its_cache_on_both_sides_of_its_threshold(smol):
    model, shapes = random_model("phi3", smol.tokenizer, SCALED_ROPES), []
    sequences = [[1] * 5, [2] * 6, [3] * 20, [4] * 22]
    model.logits(sequences)
    model.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: shapes.append(ids[0].shape))
    model.logits([[*sequence, 5] for sequence in sequences])
    assert shapes == [(2, 1), (2, 1)]


def test_only_new_tokens_are_fed_and_rows_share_a_pass(smol):
    model, shapes = random_model("llama", smol.tokenizer), []
    model.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: shapes.append(ids[0].shape))

    def fed(*sequences):
        shapes.clear()
        model.logits(list(sequences))
        return shapes

    first, second = [1] * 20, [2] * 15
    assert fed(first, second, first) == [(2, 20)]
    assert fed([*first, 3], [*second, 3], [*second, 4]) == [(3, 1)]
    assert fed([*first[:10], 5], [*second, 4, 6]) == [(2, 1)]
    assert fed([*second, 4, 6, 7], [*second, 4, 6, 7, 8]) == [(1, 2)]
    assert fed([*second, 4, 6, 7, 9], [3] * 90) == [(1, 90), (1, 1)]

    long, short = [[4] * 1500, [5] * 1500], [[token] * 5 for token in range(6, 20)]
    assert fed(*long, *short) == [(1, 1500), (1, 1500), (14, 5)]
    assert fed(*([*sequence, 1] for sequence in long + short)) == [(5, 1), (11, 1)]


def count_fed(model):
    """A list that gets the number of tokens in each forward pass."""
    counts = []
    model.model.get_input_embeddings().register_forward_hook(lambda _, ids, __: counts.append(ids[0].numel()))
    return counts


@pytest.mark.parametrize("architecture", HYBRIDS)
def test_a_hybrid_model_writes_and_feeds_what_stock_generate_does(architecture, smol):
    model, prompt = random_model(architecture, smol.tokenizer), random.Random(0).choices(range(3, 50), k=30)
    fed = count_fed(model)
    stock = model.model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)[0, 30:].tolist()
    stock_count = sum(fed)
    fed.clear()
    assert list(Decoder(model).run(prompt, None, Options(max_tokens=20)).token_ids) == stock
    assert sum(fed) <= 2 * stock_count


def test_a_hybrid_model_reads_little_again_after_a_rewind_a_draft_or_a_fork(smol):
    model, rng = random_model("lfm2", smol.tokenizer), random.Random(0)
    fed, text = count_fed(model), rng.choices(range(40), k=500)

    def cost(*sequences):
        fed.clear()
        logits, counts = model.logits(list(sequences)), list(fed)
        with torch.inference_mode():
            expected = model.model(torch.tensor(sequences[-1:])).logits[0, -1]
        np.testing.assert_allclose(logits[-1], expected, atol=2e-4)
        return counts

    # Prompts share an instruction, and labels a prompt.
    assert cost([*text[:200], 40], [*text[:200], 41], text[:300]) == [200, 2, 100]
    assert cost(*([*text[:300], label] for label in (40, 41, 42))) == [3]
    assert cost([*text[:300], 40, 43], [*text[:300], 42, 43]) == [2]
    assert cost(text[:300]) == []
    for length in range(301, 401):
        assert cost(text[:length]) == [1]
    for length, back in ((400, 1), (399, 10), (389, 50)):
        assert sum(cost(text[: length - back])) <= back
    # Each draft of two tokens is refused.
    drafts = ([text[:length], [*text[:length], 40], [*text[:length], 40, 41]] for length in range(340, 400))
    assert sum(sum(cost(*draft)) for draft in drafts) < 60 * 8


def test_a_hybrid_model_keeps_fewer_checkpoints_where_they_are_large(smol, monkeypatch):
    monkeypatch.setattr(hybrid, "_CHECKPOINT_BYTES", 1)
    model, text = random_model("lfm2", smol.tokenizer), random.Random(0).choices(range(50), k=160)
    fed = count_fed(model)
    for length in range(100, 161):
        model.logits([text[:length]])
    (runner,) = model._runners.values()
    assert [len(history.checkpoints) for history in runner._known.values()] == [3]
    fed.clear()
    model.logits([text[:101]])
    assert fed == [1]


@pytest.mark.parametrize("architecture", ["llama", "lfm2"])
def test_a_cache_that_gave_nan_is_not_kept(architecture, smol):
    model = random_model(architecture, smol.tokenizer)
    hook = model.model.get_input_embeddings().register_forward_hook(lambda _, __, output: output * np.nan)
    assert np.isnan(model.logits([[1, 2, 3]])).all()
    hook.remove()
    assert np.isfinite(model.logits([[1, 2, 3]])).all()


def test_free_greedy_output_equals_stock_generate(smol):
    prompt = smol.encode_prompt("Name a colour.")
    stock = smol.model.generate(torch.tensor([prompt]), max_new_tokens=8, do_sample=False)
    result = Decoder(smol).run(prompt, None, Options(max_tokens=8))
    assert list(result.token_ids) == stock[0, len(prompt) :].tolist()


def test_faults_do_not_change_a_real_models_output(smol):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    grammar, prompt = mw.Grammar.from_json_schema(schema), smol.encode_prompt("Describe Oslo in JSON.")
    decoder = Decoder(smol)
    clean = decoder.submit(prompt, grammar, Options(max_tokens=20, budget=True))
    faulty = [
        decoder.submit(
            prompt,
            grammar,
            Options(max_tokens=20, budget=True, on_violation=p, sampler=FaultySampler(p, 0.3)),
        )
        for p in ("resample", "backtrack")
    ]
    while decoder.step():
        pass
    assert grammar.matches(clean.result().text)
    for job in faulty:
        assert job.result().recoveries
        assert job.result().token_ids == clean.result().token_ids


def test_a_real_model_backtracks_through_its_cache(smol):
    prompt = smol.encode_prompt("What is the capital of France? Answer in one word.")
    grammar = mw.Grammar.from_regex("Paris, France;|(Lyon|Nice) is [a-z]{3,8}")
    assert Decoder(smol).run(prompt, grammar).text == "Paris, France;"
    with pytest.raises(mw.GenerationError):
        Decoder(smol).run(prompt, grammar, Options(stop=",", on_violation="resample"))
    result = Decoder(smol).run(prompt, grammar, Options(stop=","))
    direct = Decoder(smol).run(prompt, mw.Grammar.from_regex("(Lyon|Nice) is [a-z]{3,8}"))
    assert result.token_ids == direct.token_ids


def test_bad_prompts_raise_value_errors(smol):
    with pytest.raises(ValueError, match="not valid Unicode"):
        smol.encode_prompt("\udcff")
    with pytest.raises(ValueError, match="chat template refused"):
        smol.encode_chat([{"role": "user", "content": None}])


def test_encode_chat_refuses_an_image_and_reads_text_parts(smol):
    text, image = {"type": "text", "text": "What is this?"}, {"type": "image", "url": "cat.png"}
    with pytest.raises(ValueError, match="message 1 of the prompt holds `image`"):
        smol.encode_chat([{"role": "system", "content": "Hi."}, {"role": "user", "content": [text, image]}])
    assert smol.encode_chat([{"role": "user", "content": [text]}]) == smol.encode_prompt("What is this?")
