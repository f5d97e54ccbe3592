"""The steps in the engine core that each release of vLLM does in its own way.

Each is chosen by what the scheduler or its manager has, so that a build between two releases works too.
"""

from __future__ import annotations

import functools
import inspect
import time
from collections.abc import Sequence
from typing import Any

from maskwright.integrations.patching import Patches, find
from maskwright.integrations.vllm.common import installed_series, is_chosen
from maskwright.integrations.vllm.failures import as_stop_reason
from maskwright.integrations.vllm.versions import FULL_FROM
from maskwright.request.progress import Setback

MANAGER = "vllm.v1.structured_output:StructuredOutputManager"
SCHEDULER = "vllm.v1.core.sched.scheduler:Scheduler"

# A newer release that lacks one of these has changed, and must not be taken for an old one.
_since_0_33 = Patches(
    {
        f"{MANAGER}._get_constraint_bounds": "self request spec_tokens",
        f"{SCHEDULER}._preempt_request": "self request timestamp drop_stale_output",
        "vllm.v1.request:Request": "num_stale_output_tokens drop_stale_output",
        "vllm.v1.outputs:ModelRunnerOutput": "prompt_token_id_logprobs_dict",
        "vllm.v1.engine:EngineCoreOutput": "error",
        "vllm.outputs:RequestError": "code message",
    }
)
_before_0_30 = Patches({f"{MANAGER}.should_fill_bitmask": "self request"})


def patches_for_release() -> list[Patches]:
    if installed_series() >= FULL_FROM:
        return [_since_0_33]
    return [_before_0_30] if we_advance_grammars() else []


@functools.cache
def we_advance_grammars() -> bool:
    """Before 0.30, vLLM can lose the tokens that follow the end of reasoning in a step, so we take over."""
    return hasattr(find(MANAGER), "should_advance")


@_before_0_30.around(f"{MANAGER}.should_advance")
def _leave_advancing_to_us(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
    return not is_chosen(self.vllm_config) and original(self, *args, **kwargs)


def constraint_bounds(manager: Any, request: Any, tokens: Sequence[int]) -> tuple[int, int]:
    """`Step.grammar_start` and `Step.mask_start`, for tokens that would follow the request's output."""
    if hasattr(manager, "_get_constraint_bounds"):
        grammar_start, mask_start = manager._get_constraint_bounds(request, tokens)
        return grammar_start, mask_start
    if hasattr(manager, "_get_constraint_start"):
        start = manager._get_constraint_start(request, tokens)
    else:
        start = 0 if manager.should_fill_bitmask(request) else _end_of_reasoning(manager, request, tokens)
    return start, start


def _end_of_reasoning(manager: Any, request: Any, tokens: Sequence[int]) -> int:
    reasoner, text = manager._get_reasoner(request), list(request.all_token_ids if tokens else ())
    for count, token in enumerate(tokens, 1):
        text.append(token)
        if reasoner.is_reasoning_end_streaming(text, [token]):
            return count
    return len(tokens) + 1


def mask_rows(vllm_config: Any) -> int:
    """The rows of the bitmask for each request: one for each draft that the model verifies, and one more."""
    verified = getattr(vllm_config, "num_spec_tokens_for_verification", None)  # From 0.36.
    return int(vllm_config.num_speculative_tokens if verified is None else verified) + 1


@functools.cache
def packs_mask_rows() -> bool:
    """Before 0.33 a request has a row for each draft that it was given, and not for each that it might be."""
    variables = inspect.unwrap(find(f"{MANAGER}.grammar_bitmask")).__code__.co_varnames
    return installed_series() < FULL_FROM and "mask_stride" not in variables


def is_dropped(request: Any) -> bool:
    """Whether the scheduler will ignore this step's tokens, which were sampled before a preemption."""
    return bool(getattr(request, "num_stale_output_tokens", 0) and request.drop_stale_output)


def can_resample(vllm_config: Any) -> bool:
    """0.26 cannot drop the tokens of a step that is already under way."""
    runs_ahead = (
        vllm_config.scheduler_config.async_scheduling
        or vllm_config.parallel_config.pipeline_parallel_size > 1
    )
    return _drops_stale_output() or not runs_ahead


@functools.cache
def _drops_stale_output() -> bool:
    return "drop_stale_output" in inspect.signature(find(f"{SCHEDULER}._preempt_request")).parameters


def resample(scheduler: Any, request: Any) -> None:
    """The worker has kept the refused token. Preempting makes it start again from those that stand."""
    if request not in scheduler.running:
        request.drop_stale_output = True
        return
    options = {"drop_stale_output": True} if _drops_stale_output() else {}
    scheduler._preempt_request(request, time.monotonic(), **options)
    scheduler.running.remove(request)
    # The older model runner is sent a request's tokens again only if it was not in the last step.
    getattr(scheduler, "prev_step_scheduled_req_ids", set()).discard(request.request_id)


def end_with_error(scheduler: Any, request_id: str) -> None:
    """Have the scheduler's next update finish a request. `explain_error` then gives its output the reason."""
    failed = scheduler.grammar_compile_error_reqs
    if isinstance(failed, set):
        failed.add(request_id)
    else:
        failed[request_id] = None


def explain_error(output: Any, failure: Setback) -> None:
    # The offline class shows no error, but does show this.
    output.stop_reason = failure.error
    if hasattr(output, "error"):
        code = "validation_error" if failure.by_client else "constraint_violation"
        output.error = find("vllm.outputs:RequestError")(code, failure.error)
    else:
        output.stop_reason = as_stop_reason(failure)
