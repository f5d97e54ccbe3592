"""The speculative method `maskwright`: the scheduler drafts from each request's matcher.

A draft depends on the last sampled token. Async scheduling launches a step before that token is known, and
a drafter in the worker could only stall until it is. So the scheduler itself stops running ahead while drafts
gain more than that costs, and runs ahead as usual the rest of the time. That also lets each request have as
many drafts as are likely to be accepted, and one without a constraint none.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from maskwright.engine.drafts import Draft
from maskwright.integrations.patching import Patches, find
from maskwright.integrations.vllm import scheduling
from maskwright.integrations.vllm.common import BACKEND, HOST
from maskwright.integrations.vllm.scheduling import SCHEDULER
from maskwright.request.drafts import MAX_BATCH, Answer, Drafter, StepCost

REGISTRY = "vllm.v1.worker.gpu.spec_decode.speculator_config"
# The part of a step that a GPU is taken to stand idle when the scheduler does not run ahead. An estimate.
_COST_OF_WAITING = 0.2
# The steps for which it goes on waiting after drafts last paid: a value to write is soon followed by a key.
_PATIENCE = 8
# Any real token can pad a draft, since it is verified like the others.
_PADDING = 0

patches = Patches(
    {
        f"{REGISTRY}:register_speculative_method": "name config_cls",
        SCHEDULER: "running num_spec_tokens dynamic_sd_lookup",
        "vllm.v1.request:Request": "spec_token_ids num_in_flight_tokens is_prefill_chunk",
        "vllm.v1.core.sched.output:SchedulerOutput": "has_structured_output_spec_decode",
    }
)
worker_patches = Patches(
    {
        "vllm.v1.worker.gpu.states:RequestState": "draft_tokens req_id_to_index",
        "vllm.utils.torch_utils:async_tensor_h2d": "data device dtype",
    }
)


def is_drafting(vllm_config: Any) -> bool:
    return getattr(vllm_config.speculative_config, "custom_method", None) == BACKEND


class _Drafting:
    """One scheduler's drafts."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler, self._drafter = scheduler, Drafter(HOST.logger)
        device = scheduler.vllm_config.device_config.device_type
        self.cost, self.pads = StepCost.on(device), device != "cpu"
        self.steps_to_wait = 0
        sizes = scheduler.vllm_config.scheduler_config.max_num_seqs + 1
        self._widths = scheduler.dynamic_sd_lookup or [scheduler.num_spec_tokens] * sizes
        # The worker is asked for no drafts, and so the scheduler keeps no room for any.
        scheduler.dynamic_sd_lookup = [0] * sizes

    def is_waiting(self) -> bool:
        return self.steps_to_wait > 0 and any(each.num_in_flight_tokens for each in self._scheduler.running)

    def propose(self) -> None:
        """Give the running requests their drafts for the next step."""
        self.steps_to_wait = max(0, self.steps_to_wait - 1)
        for request in self._scheduler.running:
            request.spec_token_ids = []
        batch = [request for request in self._scheduler.running if not request.is_prefill_chunk]
        width = self._width(len(batch))
        if not width:
            self.steps_to_wait = 0
            return
        # With a step under way these are out of date, and only tell whether to wait for the next one.
        answers = list(map(self._answer, batch))
        drafts = self._drafter.draft(answers, width, self.cost.min_confidence(len(batch)))
        if self._pay_for_waiting(drafts):
            self.steps_to_wait = _PATIENCE
        if any(request.num_in_flight_tokens for request in batch) or not any(each.tokens for each in drafts):
            return
        # vLLM has a full CUDA graph only for a batch of one width, and this few rows cost next to nothing.
        is_padded = self.pads and len(batch) * (width + 1) <= self.cost.rows_per_pass
        for request, draft in zip(batch, drafts, strict=True):
            request.spec_token_ids = draft.tokens + [_PADDING] * (width - len(draft.tokens)) * is_padded

    def expect(self, new_requests: list[Any]) -> None:
        """A match often starts with the first token, and with its most predictable part."""
        if self._width(len(self._scheduler.running)) and any(
            self._scheduler.requests[each.req_id].use_structured_output for each in new_requests
        ):
            self.steps_to_wait = max(self.steps_to_wait, 1)

    def _width(self, batch: int) -> int:
        return int(self._widths[batch]) if 0 < batch <= MAX_BATCH else 0

    def _answer(self, request: Any) -> Answer | None:
        if not request.use_structured_output:
            return None
        progress, manager = (
            request.structured_output_request.grammar,
            self._scheduler.structured_output_manager,
        )
        if progress.reasons_first and scheduling.constraint_bounds(manager, request, ())[1]:
            return None
        return Answer(
            progress, progress.requirements, request.prompt_token_ids or (), request.output_token_ids
        )

    def _pay_for_waiting(self, drafts: list[Draft]) -> bool:
        confidences = [confidence for draft in drafts for confidence in draft.confidences]
        return self.cost.speedup(len(drafts), sum(confidences), len(confidences)) > 1 + _COST_OF_WAITING


def drafting_of(scheduler: Any) -> _Drafting | None:
    if "maskwright_drafting" not in vars(scheduler):
        scheduler.maskwright_drafting = _Drafting(scheduler) if is_drafting(scheduler.vllm_config) else None
    drafting: _Drafting | None = scheduler.maskwright_drafting
    return drafting


@patches.around(f"{SCHEDULER}.schedule")
def _schedule(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    if (drafting := drafting_of(self)) is None:
        return original(self, *args, **kwargs)
    try:
        drafting.propose()
    except Exception:
        HOST.logger.exception("Maskwright failed to draft for a step, which runs without drafts")
    step = original(self, *args, **kwargs)
    drafting.expect(step.scheduled_new_reqs)
    # The engine would ask the worker for this step's drafts, and put its answer in their place.
    step.has_structured_output_spec_decode = False
    return step


@patches.around(f"{SCHEDULER}.should_schedule")
def _wait_for_output(original: Any, self: Any) -> Any:
    drafting = drafting_of(self)
    return original(self) and not (drafting and drafting.is_waiting())


@patches.around("vllm.v1.engine.core:EngineCore.step_with_batch_queue")
def _launch_and_finish(original: Any, self: Any) -> Any:
    """The engine would finish the step in its next turn, take that turn for an idle one, and sleep."""
    outputs, has_launched = original(self)
    drafting = drafting_of(self.scheduler)
    if outputs is None and has_launched and drafting and drafting.is_waiting():
        outputs, _ = original(self)
    return outputs, has_launched


@patches.around("vllm.config.vllm:VllmConfig.get_decode_cudagraph_query_lens")
def _capture_plain_steps_too(original: Any, self: Any, decode_query_len: int) -> Any:
    """vLLM's own methods draft in every step, so it would capture no CUDA graph for a step without."""
    batches = original(self, decode_query_len)
    if not is_drafting(self):
        return batches
    padded = {width: min(batch, MAX_BATCH) for width, batch in batches.items()}
    return {**padded, 1: self.scheduler_config.max_num_seqs}


@worker_patches.around("vllm.v1.worker.gpu.model_runner:GPUModelRunner.update_requests")
def _take_drafts(original: Any, self: Any, scheduler_output: Any) -> None:
    """The runner reads only how many drafts were scheduled, and takes their ids from its own table."""
    original(self, scheduler_output)
    drafts = scheduler_output.scheduled_spec_decode_tokens
    if not drafts or not is_drafting(self.vllm_config):
        return
    table, to_device = self.req_states.draft_tokens, find("vllm.utils.torch_utils:async_tensor_h2d")
    # vLLM's metrics count the places that are not -1 as proposed.
    rows = np.full((len(drafts), table.shape[1]), -1, np.int64)
    for row, tokens in zip(rows, drafts.values(), strict=True):
        row[: len(tokens)] = tokens
    slots = np.array([self.req_states.req_id_to_index[request_id] for request_id in drafts], np.int64)
    table[to_device(slots, table.device)] = to_device(rows, table.device, table.dtype)
