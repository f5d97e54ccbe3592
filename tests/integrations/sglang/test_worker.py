"""Steps with drafts, through SGLang's own masks and sampler. A script is the model; token `n` is byte `n`."""

import json
import math
from collections import Counter
from types import SimpleNamespace

import pytest

from maskwright import metrics
from maskwright.engine.drafts import Draft
from maskwright.request import drafts as drafter
from maskwright.request.admission import Requirements
from maskwright.request.drafts import StepCost

END, ROOM = 256, 80
FLAGS = {"type": "object", "properties": {"is_satisfied": {"type": "boolean"}}, "required": ["is_satisfied"]}
ANSWER = b'{"is_satisfied": true}'


class Request:
    inflight_steps = 1

    def __init__(self, vocab, pattern, first):
        from maskwright.integrations.sglang.backend import Backend, GrammarKey
        from maskwright.integrations.sglang.grammars import SglangGrammar

        self.origin_input_ids_unpadded, self.output_ids, self.grammar = list(b"A prompt"), [first], None
        self.logprobs = []
        if pattern is not None:
            backend = Backend(vocab, {})
            source = GrammarKey(pattern if isinstance(pattern, str) else json.dumps(pattern))
            source.arguments = {}
            compiled = (backend.dispatch_regex if isinstance(pattern, str) else backend.dispatch_json)(source)
            given = {"grammar": compiled.load(), "vocab": vocab, "decision": compiled.decision}
            self.grammar = SglangGrammar("id", compiled, Requirements(room=ROOM, end_ids={END}, **given), 0)
            self.grammar.accept_token(first)


@pytest.fixture
def run(monkeypatch):
    """Decodes requests, and returns the steps' widths. `weights` gives each token's weight after a text."""
    import torch
    from sglang.srt.layers.logits_processor import LogitsProcessorOutput
    from sglang.srt.layers.sampler import Sampler
    from sglang.srt.managers.utils import GenerationBatchResult
    from sglang.srt.model_executor.forward_mode import ForwardMode
    from sglang.srt.runtime_context import get_context, get_parallel
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo, SamplingFacts
    from sglang.srt.sampling.sampling_pipeline import VerifyStep

    from maskwright.integrations.sglang import worker

    def forward(weights, batch, is_verify):
        rows = batch.input_ids.view(len(batch.reqs), -1).tolist()
        assert [row[0] for row in rows] == [req.output_ids[-1] for req in batch.reqs]
        logits = torch.full((batch.input_ids.numel(), END + 1), -30.0)
        texts = [
            req.output_ids + row[1:count]
            for req, row in zip(batch.reqs, rows, strict=True)
            for count in range(1, len(row) + 1)
        ]
        for row, text in zip(logits.numpy(), texts, strict=True):
            for token, weight in weights(text).items():
                row[token] = math.log(weight)
        return GenerationBatchResult(logits_output=LogitsProcessorOutput(logits))

    def batch_of(requests, temperature, min_p):
        size, top_k = len(requests), END + 1 if temperature else 1
        grammars = [req.grammar for req in requests]
        facts = SamplingFacts(all_greedy=not temperature, need_min_p=min_p > 0, grammar=any(grammars))
        info = SamplingBatchInfo(END + 1, "cpu", grammars=grammars, facts=facts)
        info.temperatures, info.top_ks = torch.full((size, 1), temperature or 1.0), torch.full((size,), top_k)
        info.top_ps, info.min_ps = torch.ones(size), torch.full((size,), min_p)
        lengths = torch.tensor([len(req.output_ids) for req in requests])
        return SimpleNamespace(
            reqs=requests,
            sampling_info=info,
            forward_mode=ForwardMode.DECODE,
            seq_lens=lengths,
            seq_lens_cpu=lengths,
            req_pool_indices=torch.arange(size),
            req_to_token_pool=SimpleNamespace(req_to_token=torch.zeros(size, 2 * ROOM, dtype=torch.int32)),
            return_logprob=True,
            **dict.fromkeys(
                ["input_ids", "out_cache_loc", "spec_info", "top_logprobs_nums", "token_ids_logprobs"]
            ),
        )

    def run(requests, weights, temperature=0.0, min_p=0.0):
        pipeline = SimpleNamespace(bind_verify=lambda batch, rows: VerifyStep(batch, rows, None))
        runner = SimpleNamespace(sampler=Sampler(), sampling_pipeline=pipeline, model_config=None)
        target = SimpleNamespace(model_runner=runner)
        target.forward_batch_generation = lambda *args, **options: forward(weights, *args, **options)
        drafting, widths = worker.DraftWorker(None, 0, 0, target), []
        while running := [req for req in requests if req.output_ids[-1] != END]:
            result = drafting.forward_batch_generation(batch_of(running, temperature, min_p))
            widths.append(result.speculative_num_draft_tokens)
            counts, rows = result.accept_lens.tolist(), result.next_token_ids.view(len(running), -1).tolist()
            drafting.on_verify_complete_cpu([count - 1 for count in counts])
            logprobs = result.logits_output.next_token_logprobs.tolist()
            for req, row, count, scores in zip(running, rows, counts, logprobs, strict=True):
                req.output_ids += row[:count]
                req.logprobs += scores[:count]
                for token in row[:count] if req.grammar else ():
                    req.grammar.accept_token(token)
        return widths

    monkeypatch.setattr(worker, "mambaish_config", lambda config: None)
    monkeypatch.setattr(Sampler, "_sync_token_ids_across_tp", lambda *args: None)
    one_rank = SimpleNamespace(device_group=None, broadcast_object=lambda value, src: value)
    settings = {"device": "cpu", "speculative_num_draft_tokens": 9, "sampling_backend": "pytorch"}
    with (
        get_context().override_server_args(**settings),
        get_parallel().override(tp_group=one_rank, tp_rank=0),
    ):
        torch.manual_seed(0)
        yield run


def writing(wanted):
    return lambda text: {[*wanted, END][min(len(text), len(wanted))]: 1}


def text_of(request):
    return bytes(request.output_ids[:-1])


def counted(name):
    lines = metrics.render().decode().splitlines()
    return sum(
        float(line.split()[1]) for line in lines if line.startswith(f"maskwright_draft_tokens_{name}_total")
    )


def test_the_same_text_takes_fewer_steps_which_the_metrics_show(run, byte_vocab):
    request, before = Request(byte_vocab, FLAGS, ANSWER[0]), (counted("proposed"), counted("accepted"))
    widths = run([request], writing(ANSWER))
    assert text_of(request) == ANSWER
    assert len(widths) <= 0.4 * len(ANSWER)
    assert counted("proposed") - before[0] == sum(widths) - len(widths)
    assert counted("accepted") - before[1] == len(ANSWER) - len(widths)


def test_a_request_without_a_constraint_is_not_drafted_for(run, byte_vocab):
    free = Request(byte_vocab, None, ANSWER[0])
    assert set(run([free], writing(ANSWER))) == {1}
    # The model writes the padding, which must not pass for a draft.
    wanted = ANSWER[:1] + bytes(len(ANSWER) - 1)
    both = [Request(byte_vocab, "[{]a{21}", ANSWER[0]), Request(byte_vocab, None, ANSWER[0])]
    assert max(run(both, writing(wanted))) > 1
    assert list(map(text_of, both)) == [b"{" + b"a" * 21, wanted]


@pytest.mark.parametrize(("temperature", "min_p"), [(1.0, 0.0), (0.5, 0.0), (1.0, 0.2)])
def test_samples_and_their_logprobs_follow_the_exact_probabilities(
    run, byte_vocab, monkeypatch, temperature, min_p
):
    def weights(text):
        return dict(zip(b"abcx", (6, 3, 1, 5) if text[-1] == ord("a") else (1, 2, 7, 5), strict=True)) | {
            END: 1
        }

    def chances(text, least):
        allowed = {token: weights(text)[token] ** (1 / temperature) for token in b"abc"}
        kept = {token: weight for token, weight in allowed.items() if weight >= least * max(allowed.values())}
        return {token: kept.get(token, 0) / sum(kept.values()) for token in b"abc"}

    # Each step has drafts, which are often wrong, and one that the constraint forbids.
    def draft_batch(matchers, *args):
        return [Draft(list(b"abx"), [1.0] * 3)] * len(matchers)

    monkeypatch.setattr(drafter, "draft_batch", draft_batch)
    monkeypatch.setattr(drafter, "MAX_BATCH", 10_000)
    monkeypatch.setattr(StepCost, "min_confidence", lambda *args: 0.01)
    requests = [Request(byte_vocab, "a[abc]{2}", ord("a")) for _ in range(800)]
    assert max(run(requests, weights, temperature, min_p)) == 4
    seen = Counter(map(text_of, requests))
    for text in (bytes([97, second, third]) for second in b"abc" for third in b"abc"):
        chance = chances(text[:1], min_p)[text[1]] * chances(text[:2], min_p)[text[2]]
        assert abs(seen[text] - 800 * chance) <= 4 * math.sqrt(800 * chance * (1 - chance)), text
    for request in requests[:20]:
        text = text_of(request)
        exact = [math.log(chances(text[:at], 0)[text[at]]) for at in (1, 2)]
        assert request.logprobs == pytest.approx([*exact, 0], abs=1e-5)


@pytest.mark.parametrize("name", ["draft_batch", "DraftContext"])
def test_a_fault_in_drafting_costs_only_speed(run, byte_vocab, monkeypatch, name):
    monkeypatch.setattr(drafter, name, lambda *args: 1 / 0)
    request = Request(byte_vocab, FLAGS, ANSWER[0])
    assert set(run([request], writing(ANSWER))) == {1}
    assert text_of(request) == ANSWER


@pytest.mark.parametrize(
    ("device", "drafted", "others", "width"),
    [
        ("cpu", 1, 0, 4),
        ("cpu", 8, 0, 3),
        ("cpu", 1, 7, 1),
        ("cuda", 0, 8, 9),
        ("cuda", 48, 0, 9),
        ("cuda", 1, 47, 1),
    ],
)
def test_drafts_narrow_where_their_rows_do_not_pay(device, drafted, others, width):
    from maskwright.integrations.sglang.worker import choose_width

    drafts = [Draft([1, 2, 3], [0.9, 0.7, 0.3])] * drafted + [Draft([], [])] * others
    assert choose_width(drafts, 9, device) == width
    assert choose_width([Draft([1], [0.3])], 9, device) == (1 if device == "cpu" else 9)


def test_the_algorithm_is_registered_and_needs_the_backend():
    from sglang.srt.speculative.spec_info import SpeculativeAlgorithm

    from maskwright.integrations import sglang
    from maskwright.integrations.sglang import worker

    sglang.register()
    assert list(worker.patches.mismatches()) == []
    algorithm = SpeculativeAlgorithm.from_string("maskwright")
    with pytest.raises(ValueError, match="add --grammar-backend maskwright"):
        algorithm.handle_server_args(SimpleNamespace(grammar_backend="xgrammar"))
