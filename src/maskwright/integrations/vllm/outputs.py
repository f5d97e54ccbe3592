"""In the process that takes requests: each output's text, its stop strings, and the reason that it ended.

These wrappers run in the one loop that serves every stream, and an exception there fails them all for good.
So a fault while following an output stops that output, as a stop string would, and then becomes its error.
"""

from __future__ import annotations

from typing import Any

from maskwright import metrics
from maskwright.engine.matcher import Matcher
from maskwright.integrations.patching import Patches
from maskwright.integrations.vllm.admitted import Admitted, drops_leading_space, is_admitted
from maskwright.integrations.vllm.common import HOST, MARK_HEADER, RECOVERIES_HEADER, vocabulary_of
from maskwright.integrations.vllm.failures import exception_for
from maskwright.request.marks import CLOSED_BY_BUDGET, report_closure
from maskwright.request.progress import describe_fault
from maskwright.request.stops import StopFollower

_DETOKENIZER = "vllm.v1.engine.detokenizer"
_STATE = "vllm.v1.engine.output_processor:RequestState"
_PROCESSOR = "vllm.v1.engine.output_processor:OutputProcessor"

patches = Patches(
    {
        f"{_DETOKENIZER}:BaseIncrementalDetokenizer": "stop",
        "vllm.v1.engine:EngineCoreRequest": "reasoning_ended",
        _STATE: "queue request_id",
        _PROCESSOR: "request_states",
    }
)


class _FollowerFault(str):
    """The reason that an output could not be followed, in the place of the stop string that ends it."""


class _FollowedStops(list[str]):
    """One detokenizer's `stop`, which is all that it passes on to `check_stop_strings`."""

    def __init__(self, tokenizer: Any, request: Any) -> None:
        super().__init__(request.sampling_params.stop)
        self._fault: _FollowerFault | None = None
        try:
            admitted = Admitted.read(request.sampling_params)
            matcher = Matcher(admitted.grammar, vocabulary_of(tokenizer, admitted.logits_width))
            reasoning_end = "" if request.reasoning_ended else admitted.reasoning_end
            self._follower = StopFollower(self, matcher, reasoning_end)
        except Exception as error:
            self._give_up(error)

    def add(self, token: int, piece: str) -> None:
        try:
            if self._fault is None:
                self._follower.add(token, piece)
        except Exception as error:
            self._give_up(error)

    def find(self, new_characters: int, *, include: bool) -> tuple[str, int] | None:
        try:
            if self._fault is None:
                return self._follower.find(new_characters, include=include)
        except Exception as error:
            self._give_up(error)
        return self._fault or "", 0

    def _give_up(self, error: Exception) -> None:
        HOST.logger.error("Maskwright failed while looking for a stop string", exc_info=error)
        self._fault = _FollowerFault(describe_fault(error))


@patches.around(
    f"{_DETOKENIZER}:FastIncrementalDetokenizer.__init__",
    f"{_DETOKENIZER}:SlowIncrementalDetokenizer.__init__",
)
def _start_following(original: Any, self: Any, tokenizer: Any, request: Any) -> None:
    original(self, tokenizer, request)
    self.maskwright_dummy_space = drops_leading_space(request.sampling_params)
    if self.stop and is_admitted(request.sampling_params):
        self.stop = _FollowedStops(tokenizer, request)


@patches.around(
    f"{_DETOKENIZER}:FastIncrementalDetokenizer.decode_next",
    f"{_DETOKENIZER}:SlowIncrementalDetokenizer.decode_next",
)
def _follow(original: Any, self: Any, next_token_id: int) -> Any:
    piece = original(self, next_token_id)
    if self.maskwright_dummy_space:
        self.maskwright_dummy_space, piece = False, piece.removeprefix(" ")
    if isinstance(self.stop, _FollowedStops):
        self.stop.add(next_token_id, piece)
    return piece


@patches.around(f"{_DETOKENIZER}:check_stop_strings")
def _find_stop(
    original: Any, output_text: str, new_char_count: int, stop: Any, include_in_output: bool
) -> Any:
    if not isinstance(stop, _FollowedStops):
        return original(output_text, new_char_count, stop, include_in_output)
    found = stop.find(new_char_count, include=include_in_output)
    return found and (found[0], len(output_text) - found[1])


@patches.around(f"{_PROCESSOR}.process_outputs")
def _read_headers(original: Any, self: Any, engine_core_outputs: Any, *args: Any, **kwargs: Any) -> Any:
    for output in engine_core_outputs:
        if not output.trace_headers:
            continue
        mark = output.trace_headers.pop(MARK_HEADER, None)
        if mark and (state := self.request_states.get(output.request_id)):
            state.maskwright_mark = mark
        try:
            for action in output.trace_headers.pop(RECOVERIES_HEADER, "").split():
                metrics.record_recovery(action)
        except Exception:
            HOST.logger.exception("Maskwright failed to count a recovery")
    return original(self, engine_core_outputs, *args, **kwargs)


@patches.around(f"{_STATE}.make_request_output")
def _report_ending(
    original: Any,
    self: Any,
    new_token_ids: Any,
    pooling_output: Any,
    finish_reason: Any,
    stop_reason: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    if isinstance(stop_reason, _FollowerFault):
        finish_reason, stop_reason = type(finish_reason).ERROR, str(stop_reason)
    elif str(finish_reason) == "stop":
        stop_reason = getattr(self, "maskwright_mark", stop_reason)
    if stop_reason == CLOSED_BY_BUDGET:
        # Not in the engine, because the detokenizer hides the end token only if the reason is "stop".
        finish_reason = type(finish_reason).LENGTH
        try:
            report_closure(HOST.logger, self.request_id)
        except Exception:
            HOST.logger.exception("Maskwright failed to count a closed output")
    # Only we give an error a reason in this field. A queue means that a client is waiting for it.
    if isinstance(stop_reason, str) and str(finish_reason) == "error" and self.queue is not None:
        self.queue.put(exception_for(stop_reason))
        return None
    return original(self, new_token_ids, pooling_output, finish_reason, stop_reason, *args, **kwargs)
