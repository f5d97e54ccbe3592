"""The worker of the speculative algorithm: drafts from each request's matcher, and runs the step.

SGLang finishes a step that has a constraint before it launches the next, as for its `NGRAM`, so the matchers
are up to date here.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from sglang.kernels.ops.speculative.cache_locs import assign_extend_cache_locs_func
from sglang.srt.configs.hybrid_arch import mambaish_config
from sglang.srt.model_executor.forward_mode import ForwardMode
from sglang.srt.runtime_context import get_device, get_parallel, get_spec
from sglang.srt.sampling.verify_rows import VerifyRows
from sglang.srt.speculative.base_spec_worker import BaseSpecWorker
from sglang.srt.speculative.ngram_info import NgramVerifyInput
from sglang.srt.speculative.spec_utils import (
    commit_mamba_states_after_verify,
    prepare_mamba_track_for_verify,
    record_stream_for_v2_verify,
)

from maskwright import metrics
from maskwright.engine.drafts import Draft
from maskwright.integrations.patching import Patches
from maskwright.integrations.sglang.common import HOST
from maskwright.integrations.sglang.grammars import SglangGrammar
from maskwright.integrations.sglang.verify import Chains
from maskwright.request.drafts import NO_DRAFT, Drafter, StepCost

# A GPU has graphs only for the full width. A step without one is taken to cost this many passes: an estimate.
_COST_WITHOUT_GRAPH = 2
# A CPU multiplies the weights by one row far faster than by two, so a lone request's first draft is dear.
_COST_OF_SECOND_ROW = 0.4

patches = Patches(
    {
        "sglang.srt.managers.req:Req": "origin_input_ids_unpadded inflight_steps",
        "sglang.srt.layers.sampler:Sampler.forward": (
            "self logits_output sampling_info return_logprob top_logprobs_nums token_ids_logprobs positions"
        ),
        "sglang.srt.sampling.sampling_pipeline:SamplingPipeline.bind_verify": "self batch rows",
        "sglang.srt.sampling.sampling_pipeline:VerifyStep": "needs_host_tree adjust commit",
        "sglang.srt.sampling.verify_accept:BlockAccept": "num_correct_drafts bonus_tokens new_seq_lens",
    }
)


@patches.around("sglang.srt.sampling.sampling_params_pool:_any_row_with_seed")
def _keep_seeds(original: Any, has_seed: Any, top_ks: Any) -> bool:
    """SGLang ignores a request's seed under speculative decoding. Our verification can honour it."""
    return bool((has_seed & (top_ks > 1)).any())


def choose_width(drafts: Sequence[Draft], full_width: int, device: str) -> int:
    """The rows for each request, of which the first is for its last token."""
    cost, batch = StepCost.on(device), len(drafts)
    expected = sum(sum(draft.confidences) for draft in drafts)
    if device == "cpu":
        if batch == 1 and expected < _COST_OF_SECOND_ROW:
            return 1
        # One request's draft gives every request a row.
        worth = batch * cost.min_confidence(batch)
        chances = (
            sum(sum(draft.confidences[at : at + 1]) for draft in drafts) for at in range(full_width - 1)
        )
        return 1 + sum(chance >= worth for chance in chances)
    # A GPU's attention backends verify only at the width that the server was started with.
    pays = (batch + expected) / cost.of(batch * full_width) >= batch / max(
        _COST_WITHOUT_GRAPH, cost.of(batch)
    )
    return full_width if pays else 1


class DraftWorker(BaseSpecWorker):  # type: ignore[misc]
    draft_worker = None

    def __init__(self, server_args: Any, gpu_id: int, nccl_port: int, target_worker: Any) -> None:
        super().__init__()
        self._target_worker, self.model_runner = target_worker, target_worker.model_runner
        self.device, self.speculative_num_draft_tokens = (
            get_device().device,
            get_spec().speculative_num_draft_tokens,
        )
        self._drafter = Drafter(HOST.logger)
        # A recurrent state is kept in one way by steps with drafts, and in another by those without.
        self._is_recurrent = mambaish_config(self.model_runner.model_config) is not None

    def insert_prompt_tails(self, batch: Any) -> None:
        """SGLang offers prompts for a corpus that all requests share. There is none."""

    def on_verify_complete_cpu(self, num_correct_drafts_per_req: list[int], batch_size: int = 0) -> None:
        _count(0, sum(num_correct_drafts_per_req))

    def forward_batch_generation(
        self, batch: Any, on_publish: Any = None, pp_proxy_tensors: Any = None
    ) -> Any:
        record_stream_for_v2_verify(batch, None, torch.get_device_module(self.device).current_stream())
        if batch.forward_mode.is_decode():
            result, accept = self._decode(batch)
            tokens, counts, lengths = accept.tokens, accept.accept_lens, accept.new_seq_lens
            result.next_token_ids = tokens.flatten()
        else:
            result = self.target_worker.forward_batch_generation(batch)
            tokens, lengths = result.next_token_ids[:, None].to(torch.int32), batch.seq_lens.clone()
            counts = torch.ones(len(tokens), dtype=torch.int32, device=self.device)
        if on_publish is not None:
            on_publish(lengths)
        # Batches are merged, so what one step leaves for the next always has the full width.
        full_width = self.speculative_num_draft_tokens
        padded = torch.nn.functional.pad(tokens, (0, full_width - tokens.shape[1]))
        result.next_draft_input = NgramVerifyInput(
            draft_token_num=full_width,
            new_seq_lens=lengths,
            accept_tokens=padded.flatten(),
            accept_lens=counts,
        )
        result.accept_lens, result.new_seq_lens = counts, lengths
        result.speculative_num_draft_tokens = tokens.shape[1]
        return result

    def _decode(self, batch: Any) -> tuple[Any, Any]:
        # Each rank has its own scheduler and caches, and all must run the same tokens.
        drafts, width = get_parallel().tp_group.broadcast_object(self._draft(batch), src=0)
        _count(sum(map(len, drafts)), 0)
        chains = Chains(self._last_tokens(batch), drafts, width, batch.seq_lens)
        self._prepare(batch, chains)
        step = self.model_runner.sampling_pipeline.bind_verify(batch, VerifyRows.block(chains.tokens))
        result = self.target_worker.forward_batch_generation(batch, is_verify=True)
        output = result.logits_output
        tree = chains.tree() if step.needs_host_tree else None
        logits, sampling_info = step.adjust(output, host_tree=tree, barrier=None)
        if logits is output.next_token_logits:
            logits = output.gather_vocab_shard()
        logits = logits.clone() if batch.return_logprob else logits
        accept = step.commit(
            chains.accept(self.model_runner.sampler, logits, sampling_info), logits_output=output
        )
        if self._is_recurrent:
            rows = accept.accept_rows().where(accept.accept_mask(), -1)
            commit_mamba_states_after_verify(self.target_worker, batch, accept.accept_lens, rows, width)
        batch.forward_mode = ForwardMode.DECODE
        return result, accept

    def _draft(self, batch: Any) -> tuple[list[list[int]], int]:
        full_width, size = self.speculative_num_draft_tokens, len(batch.reqs)
        try:
            answers = [
                req.grammar.answer_to(req.origin_input_ids_unpadded)
                if isinstance(req.grammar, SglangGrammar)
                else None
                for req in batch.reqs
            ]
            # At a fixed width, a row is paid for whether it has a draft or not.
            least = StepCost.on(self.device).min_confidence(size) if self.device == "cpu" else 0
            drafts = self._drafter.draft(answers, full_width - 1, least)
        except Exception:
            HOST.logger.exception("Maskwright failed to draft for a step, which runs without drafts")
            drafts = [NO_DRAFT] * size
        width = full_width if self._is_recurrent else choose_width(drafts, full_width, self.device)
        return [draft.tokens[: width - 1] for draft in drafts], width

    def _last_tokens(self, batch: Any) -> Any:
        """Under overlap scheduling, a request without a constraint has its last token only on the device."""
        left = batch.spec_info
        known = torch.tensor([req.output_ids[-1] if req.inflight_steps <= 1 else -1 for req in batch.reqs])
        if known.min() >= 0:
            return known.to(self.device, non_blocking=True)
        known = known.to(self.device, non_blocking=True)
        last = (left.accept_lens.long() - 1).clamp(min=0)[:, None]
        return known.where(known >= 0, left.accept_tokens.view(len(known), -1).gather(1, last)[:, 0])

    def _prepare(self, batch: Any, chains: Chains) -> None:
        """SGLang undoes these changes to the batch after the step."""
        batch.input_ids = chains.tokens.flatten()
        batch.out_cache_loc = assign_extend_cache_locs_func(
            req_pool_indices=batch.req_pool_indices,
            req_to_token=batch.req_to_token_pool.req_to_token,
            start_offset=batch.seq_lens,
            end_offset=batch.seq_lens + chains.width,
            batch_size=len(batch.reqs),
            draft_token_num=chains.width,
            device=self.device,
        )
        if chains.width > 1:
            prepare_mamba_track_for_verify(batch)
            batch.forward_mode = ForwardMode.TARGET_VERIFY
            batch.spec_info = chains.verify_input(batch.seq_lens_cpu.tolist())
        else:
            # An ordinary step, whose lengths include the token that it reads.
            batch.seq_lens, batch.seq_lens_cpu = batch.seq_lens + 1, batch.seq_lens_cpu + 1
            batch.spec_info = batch.seq_lens_sum = None


def _count(proposed: int, accepted: int) -> None:
    """SGLang's own rate of acceptance takes every step to have the full width."""
    if get_parallel().tp_rank == 0:
        metrics.record_drafts(proposed, accepted)
