"""In the engine core's process: each request's `Progress`, its masks, and the review of sampled tokens.

An exception from here would stop the engine, and every request with it. So whatever is done for a request is
done under a `try` that hands the exception to its `Progress`, which fails that request alone.
"""

from __future__ import annotations

from concurrent.futures import Future
from typing import Any

import numpy as np

from maskwright.errors import GrammarError
from maskwright.integrations.patching import Patches
from maskwright.integrations.vllm import scheduling
from maskwright.integrations.vllm.admitted import Admitted, is_admitted
from maskwright.integrations.vllm.common import HOST, MARK_HEADER, RECOVERIES_HEADER, is_chosen
from maskwright.integrations.vllm.scheduling import MANAGER, SCHEDULER
from maskwright.request import compile_queue
from maskwright.request.admission import Requirements, compute_first_mask
from maskwright.request.progress import Progress, Setback, Step, describe_fault, fill_batch

patches = Patches(
    {
        MANAGER: "vllm_config tokenizer _use_async_grammar_compilation _grammar_bitmask",
        f"{MANAGER}._get_reasoner": "self request",
        SCHEDULER: "requests running grammar_compile_error_reqs structured_output_manager _preempt_request",
        "vllm.v1.request:Request": "num_prompt_tokens output_token_ids structured_output_request",
        "vllm.v1.outputs:ModelRunnerOutput": "req_ids sampled_token_ids prompt_logprobs_dict",
        "vllm.v1.engine:EngineCoreOutput": "trace_headers stop_reason new_token_ids",
    }
)


class VllmGrammar(Progress):
    """Adds the methods of vLLM's `StructuredOutputGrammar`.

    The last three serve only vLLM's own way of filling masks, which `_fill` replaces.
    """

    def __init__(self, request_id: str, requirements: Requirements) -> None:
        self.uncounted: list[str] = []
        """The recoveries that the front end has yet to be told of."""
        self.requirements = requirements
        super().__init__(request_id, requirements, self.uncounted.append)

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        return self.accept(tokens)

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return self.valid_prefix(tokens)

    def is_terminated(self) -> bool:
        try:
            return self.matcher.is_finished
        except Exception as error:
            self.give_up(error)
            return True

    def rollback(self, num_tokens: int) -> None:
        self.matcher.rollback(num_tokens)

    def fill_bitmask(self, bitmask: Any, batch_index: int) -> None:
        self.matcher.fill_bitmask(bitmask, batch_index)

    def reset(self) -> None:
        self.matcher.rollback(self.matcher.num_steps)


@patches.around(f"{MANAGER}.grammar_init")
def _start_request(original: Any, self: Any, request: Any) -> None:
    """Every request is ours, whichever backend its front end has named: one batch cannot mix two."""
    if request.structured_output_request is None or not is_chosen(self.vllm_config):
        original(self, request)
        return
    # The scheduler waits for this, and ends the request if it holds an exception.
    progress: Future[VllmGrammar] = Future()
    try:
        if self._use_async_grammar_compilation:
            # vLLM's own pool may have a single thread, on which a small grammar would wait for a large one.
            progress = compile_queue.threads.submit(_start_progress, self, request)
        else:
            progress.set_result(_start_progress(self, request))
    except Exception as error:
        progress.set_exception(error)
    request.structured_output_request.grammar = progress


def _start_progress(manager: Any, request: Any) -> VllmGrammar:
    params, config = request.sampling_params, manager.vllm_config
    # Only the Rust front end sends a request that ours has not admitted.
    admitted = Admitted.read(params) if is_admitted(params) else Admitted.decide(params, config)
    if not scheduling.can_resample(config):
        admitted = admitted._replace(decision=admitted.decision.without_recovery())
    context_left = config.model_config.max_model_len - request.num_prompt_tokens
    requirements = admitted.requirements(params, manager.tokenizer, context_left)
    progress = VllmGrammar(request.request_id, requirements)
    compute_first_mask(progress.matcher)
    if scheduling.constraint_bounds(manager, request, ())[1]:
        reasoner = manager._get_reasoner(request)
        also_ends = getattr(reasoner, "implicit_reasoning_end_token_ids", ())
        progress.expect_reasoning(reasoner.reasoning_end_str, also_ends)
    return progress


def _step(manager: Any, request: Any, tokens: list[int]) -> Step:
    progress = request.structured_output_request.grammar
    try:
        bounds = scheduling.constraint_bounds(manager, request, tokens) if progress.reasons_first else (0, 0)
    except Exception as error:
        progress.give_up(error)
        bounds = (0, 0)
    return Step(progress, request.output_token_ids, tokens, *bounds)


@patches.around(f"{MANAGER}.grammar_bitmask")
def _fill(
    original: Any,
    self: Any,
    requests: Any,
    structured_output_request_ids: list[str],
    scheduled_spec_decode_tokens: Any,
) -> Any:
    ids, config = structured_output_request_ids, self.vllm_config
    if not ids or not is_chosen(config):
        return original(self, requests, ids, scheduled_spec_decode_tokens)
    stride = scheduling.mask_rows(config)
    if self._grammar_bitmask is None:
        shape = (
            config.scheduler_config.max_num_seqs * stride,
            (config.model_config.get_vocab_size() + 31) // 32,
        )
        self._grammar_bitmask = np.empty(shape, np.int32)
    bitmask = self._grammar_bitmask[: len(ids) * stride]
    all_drafts = [scheduled_spec_decode_tokens.get(request_id, []) for request_id in ids]
    try:
        steps = [
            _step(self, requests[request_id], drafts[: drafts.index(-1)] if -1 in drafts else drafts)
            for request_id, drafts in zip(ids, all_drafts, strict=True)
        ]
        fill_batch(steps, bitmask, stride)
    except Exception as error:
        for request_id in ids:
            requests[request_id].structured_output_request.grammar.give_up(error)
        bitmask[:] = -1
    if stride > 1 and scheduling.packs_mask_rows():
        blocks = [bitmask[index * stride :][: len(drafts) + 1] for index, drafts in enumerate(all_drafts)]
        return np.concatenate(blocks)
    return bitmask


@patches.around(f"{SCHEDULER}.update_from_output")
def _update(original: Any, self: Any, scheduler_output: Any, model_runner_output: Any) -> Any:
    if not is_chosen(self.vllm_config):
        return original(self, scheduler_output, model_runner_output)
    update = _StepUpdate(self)
    update.review(model_runner_output)
    outputs = original(self, scheduler_output, model_runner_output)
    update.conclude([output for client in outputs.values() for output in client.outputs])
    return outputs


class _StepUpdate:
    """Our part before and after the scheduler takes in one step's tokens."""

    def __init__(self, scheduler: Any) -> None:
        self._scheduler = scheduler
        self._reviewed: dict[str, tuple[Any, Step]] = {}
        self._to_resample: list[Any] = []
        self._failed_earlier = {
            request_id: failure
            for request_id in scheduler.grammar_compile_error_reqs
            if (failure := _failure_of(scheduler.requests.get(request_id)))
        }

    def review(self, sampled: Any) -> None:
        """Cut each request's tokens to those that stand."""
        for request_id, tokens in zip(sampled.req_ids, sampled.sampled_token_ids or (), strict=False):
            request = self._scheduler.requests.get(request_id)
            if not tokens or request is None or not request.use_structured_output or request.is_finished():
                continue
            if scheduling.is_dropped(request) or (setback := self._judge(request, tokens)) is None:
                continue
            del tokens[setback.keep :]
            if not tokens:
                # They may only leave with a token, and are computed again with the prompt.
                sampled.prompt_logprobs_dict.pop(request_id, None)
                getattr(sampled, "prompt_token_id_logprobs_dict", {}).pop(request_id, None)
            if setback.error is None:
                self._to_resample.append(request)
            else:
                scheduling.end_with_error(self._scheduler, request_id)

    def conclude(self, outputs: list[Any]) -> None:
        for request in self._to_resample:
            try:
                scheduling.resample(self._scheduler, request)
            except Exception as error:
                request.structured_output_request.grammar.give_up(error)
                scheduling.end_with_error(self._scheduler, request.request_id)
        for output in outputs:
            failure = self._failed_earlier.get(output.request_id)
            if output.request_id in self._reviewed:
                request, step = self._reviewed[output.request_id]
                try:
                    _follow_output(request, step, output)
                except Exception as error:
                    step.progress.give_up(error)
                    if output.finished:
                        # There is no later step to fail, and an answer may be missing its mark.
                        output.finish_reason = type(output.finish_reason).ERROR
                failure = failure or step.progress.failure
            if failure and str(output.finish_reason) == "error":
                scheduling.explain_error(output, failure)

    def _judge(self, request: Any, tokens: list[int]) -> Setback | None:
        step = _step(self._scheduler.structured_output_manager, request, tokens)
        self._reviewed[request.request_id] = request, step
        try:
            setback = step.progress.review(step)
            if setback and not setback.error and not scheduling.can_resample(self._scheduler.vllm_config):
                raise NotImplementedError("this vLLM cannot take a token back while it schedules ahead")
        except Exception as error:
            return step.progress.give_up(error)
        return setback


def _failure_of(request: Any) -> Setback | None:
    """vLLM keeps the exception in the place of a grammar that could not be made."""
    structured = request and request.structured_output_request
    outcome = structured and structured.grammar
    if isinstance(outcome, GrammarError):
        return Setback(0, str(outcome), by_client=True)
    if isinstance(outcome, Exception):
        HOST.logger.error("Maskwright failed to start a request", exc_info=outcome)
        return Setback(0, describe_fault(outcome))
    return outcome.failure if isinstance(outcome, Progress) else None


def _follow_output(request: Any, step: Step, output: Any) -> None:
    progress, tokens = request.structured_output_request.grammar, output.new_token_ids
    if scheduling.we_advance_grammars() and tokens and step.grammar_start <= len(tokens):
        request.structured_output_request.reasoning_ended = True
        progress.accept(tokens[step.grammar_start :])
    headers, reason = {}, str(output.finish_reason) if output.finished else None
    if progress.uncounted:
        headers[RECOVERIES_HEADER] = " ".join(progress.uncounted)
        progress.uncounted.clear()
    if reason in ("stop", "length") or (reason is None and request.sampling_params.stop):
        mark = progress.mark(request.output_token_ids, at_limit=reason == "length")
        if mark:
            headers[MARK_HEADER] = mark
        if mark and reason:
            output.stop_reason = mark
    if headers:
        output.trace_headers = {**(output.trace_headers or {}), **headers}
