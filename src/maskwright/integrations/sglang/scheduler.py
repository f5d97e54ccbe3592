"""In the scheduler's process: admitting a request, and what becomes of a token that does not fit.

SGLang cannot take a sampled token back, and under overlap scheduling the next step has already been launched
with it. So the request is *held*: the results of its steps are passed over, as if it had left the batch. Once
no step carries it, it is retracted, as when memory runs short, and goes on from its last valid token.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from typing import Any

from sglang.srt.managers.req_types import FINISH_ABORT

from maskwright.errors import GrammarError
from maskwright.integrations.patching import Patches
from maskwright.integrations.sglang.backend import GrammarKey
from maskwright.integrations.sglang.common import HOST
from maskwright.integrations.sglang.grammars import SglangGrammar, answer_in
from maskwright.request.admission import Requirements
from maskwright.request.constraint import RequestError
from maskwright.request.fields.sglang import KEYS
from maskwright.request.progress import Setback, describe_fault

_MANAGER = "sglang.srt.constrained.grammar_manager:GrammarManager"
_SCHEDULER = "sglang.srt.managers.scheduler:Scheduler"
_COMPONENTS = "sglang.srt.managers.scheduler_components"
_RESULTS = f"{_COMPONENTS}.batch_result_processor:SchedulerBatchResultProcessor"
_RETIRER = f"{_COMPONENTS}.request_retirer:RequestRetirer"

patches = Patches(
    {
        "sglang.srt.runtime_context:get_exec": "",
        _MANAGER: "scheduler",
        _SCHEDULER: "disaggregation_mode enable_overlap_mlx",
        f"{_SCHEDULER}.still_in_batch": "self req",
        f"{_SCHEDULER}._add_request_to_queue": "self req is_retracted",
        f"{_RESULTS}.resolve_output_ids": "self result batch",
        _RETIRER: "retract abort_retracted",
        "sglang.srt.managers.schedule_batch:ScheduleBatch.filter_batch": "self reqs_to_exclude",
        "sglang.srt.managers.req:Req": "inflight_steps input_embeds request_finish set_finish_with_abort",
        "sglang.srt.constrained.reasoner_grammar_backend:ReasonerGrammarObject": (
            "grammar reasoning_in_grammar tokens_after_end tokens_in_think think_start_id think_end_ids "
            "tool_start_ids"
        ),
    }
)
# A process has one scheduler. The order is the same on every rank, as its batches must be.
_held: dict[Any, None] = {}


@patches.around(f"{_MANAGER}.process_req_with_grammar")
def _admit(original: Any, self: Any, req: Any) -> Any:
    params = req.sampling_params
    field = next((name for name in KEYS if getattr(params, name) is not None), None)
    if field is None:
        return original(self, req)
    key = GrammarKey.of(getattr(params, field), params.custom_params or {})
    # Only for this call, which makes the cache's key: the parameters may be sent on to another process.
    setattr(params, field, key)
    try:
        is_compiling = original(self, req)
    finally:
        setattr(params, field, str(key))
    if not is_compiling:
        _start(self.scheduler, req)
    return is_compiling


@patches.around(f"{_MANAGER}.get_ready_grammar_requests")
def _admit_compiled(original: Any, self: Any) -> Any:
    ready = original(self)
    for req in ready:
        _start(self.scheduler, req)
    return ready


def _start(scheduler: Any, req: Any) -> None:
    """Give a request whose constraint has compiled its own grammar object, or refuse it."""
    answer, params = answer_in(req.grammar), req.sampling_params
    if answer is None:
        return
    with _refusing(req):
        if params.stop_regex_strs:
            raise RequestError(
                "`stop_regex` conflicts with the constraint, which it could cut short; drop it"
            )
        # With `n > 1`, a request for no tokens comes first. A prefill server writes only the first token.
        is_whole = params.max_new_tokens > 0 and scheduler.disaggregation_mode.value != "prefill"
        thinking_budget = (params.custom_params or {}).get("thinking_budget")
        is_enforced = getattr(req.grammar, "enable_token_filter", False)
        decision = answer.decision
        if is_enforced and isinstance(thinking_budget, int) and thinking_budget >= 0:
            decision = replace(decision, thinking_budget=thinking_budget)
        also_ends = getattr(req.tokenizer, "additional_stop_token_ids", None)
        requirements = Requirements(
            grammar=answer.load(),
            vocab=answer.vocab,
            decision=decision if is_whole else decision.for_prefill(),
            room=params.max_new_tokens,
            end_ids={
                *answer.vocab.eos_token_ids,
                *(req.eos_token_ids or ()),
                *(params.stop_token_ids or ()),
                *(also_ends or ()),
            },
            ignore_eos=params.ignore_eos,
        )
        req.grammar = SglangGrammar(req.rid, req.grammar, requirements, params.min_new_tokens)
        req.grammar.can_be_held = _can_hold(scheduler) and req.input_embeds is None


@contextmanager
def _refusing(req: Any) -> Iterator[None]:
    try:
        yield
    except GrammarError as error:
        req.set_finish_with_abort(str(error))
    except Exception as error:
        HOST.logger.exception("Maskwright failed to admit a request")
        req.set_finish_with_abort(
            describe_fault(error), HTTPStatus.INTERNAL_SERVER_ERROR, "InternalServerError"
        )


def _can_hold(scheduler: Any) -> bool:
    """The other event loops keep their batches elsewhere. In them, a token that does not fit is an error."""
    is_one_stage = scheduler.disaggregation_mode.value == "null" and scheduler.grammar_manager.pp_size == 1
    return is_one_stage and not scheduler.enable_overlap_mlx and scheduler.dllm_config is None


@patches.around(f"{_SCHEDULER}.process_batch_result")
def _review_first(original: Any, self: Any, batch: Any, result: Any) -> Any:
    """SGLang would settle which rows count, and commit a prefill's token, before a grammar sees them."""
    mode = batch.forward_mode
    has_sampled = not batch.is_prefill_only and (mode.is_decode() or mode.is_extend())
    if batch.has_grammar and has_sampled and _can_hold(self):
        self.batch_result_processor.resolve_output_ids(result, batch)
    return original(self, batch, result)


@patches.around(f"{_RESULTS}._accept_grammar_tokens")
def _review(original: Any, self: Any, req: Any, tokens: Any) -> Any:
    grammar = req.grammar
    if not isinstance(grammar, SglangGrammar):
        return original(self, req, tokens)
    setback = grammar.review([tokens] if isinstance(tokens, int) else list(tokens))
    if setback is None:
        return original(self, req, tokens)
    if grammar.can_be_held:
        _held[req] = None
        return [], False
    if setback.error is None:
        setback = Setback(0, "a sampled token does not fit the constraint, and cannot be sampled again here")
    req.request_finish(_abort_for(setback))
    return [], True


@patches.around(f"{_RESULTS}._rows_still_in_batch")
def _pass_over_held(original: Any, self: Any, batch: Any) -> Any:
    rows = original(self, batch)
    return [row and req not in _held for row, req in zip(rows, batch.reqs, strict=True)] if _held else rows


@patches.around(f"{_SCHEDULER}.get_next_batch_to_run")
def _schedule(original: Any, self: Any, running_batch: Any, last_batch: Any) -> Any:
    if _held:
        _retract_held(self, running_batch, last_batch)
    return original(self, running_batch, last_batch)


@patches.around(f"{_SCHEDULER}._retract_batches")
def _pause(original: Any, self: Any, batches: Any) -> Any:
    """A pause frees every request's memory, but finds only those that are in a batch."""
    if _held:
        _retract_held(self, *batches[0])
    return original(self, batches)


@patches.around(f"{_SCHEDULER}.collect_inflight_reqs")
def _with_held(original: Any, self: Any) -> Any:
    """Where SGLang looks for a request that its client has given up."""
    return original(self) | _held.keys()


def _retract_held(scheduler: Any, running_batch: Any, last_batch: Any) -> None:
    running_batch.filter_batch(reqs_to_exclude=list(_held))
    running_batch.batch_is_full = False
    if last_batch is not None and last_batch.forward_mode.is_extend():
        last_batch.filter_batch(reqs_to_exclude=list(_held))
    for req in [each for each in _held if not each.inflight_steps]:
        del _held[req]
        # SGLang may have retracted it first, for want of memory.
        if not scheduler.still_in_batch(req):
            continue
        scheduler.request_retirer.retract(req, evict_for_req_count=0, offload_kv=False)
        if (failure := req.grammar.progress.failure) is None:
            scheduler._add_request_to_queue(req, is_retracted=True)
        else:
            scheduler.request_retirer.abort_retracted(req, reason=_abort_for(failure))


def _abort_for(setback: Setback) -> Any:
    if setback.by_client:
        return FINISH_ABORT(setback.error, HTTPStatus.BAD_REQUEST, "BadRequestError")
    return FINISH_ABORT(setback.error, HTTPStatus.INTERNAL_SERVER_ERROR, "InternalServerError")
