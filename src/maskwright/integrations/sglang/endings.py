"""How an output ends: at a stop string that follows a whole match, or with a budget's mark.

The scheduler decides, and another process cuts the text. That one cuts at the first place where the stop
string stands, which may be inside the match, so the finish reason also tells it which place is meant.
"""

from __future__ import annotations

import weakref
from typing import Any

from maskwright.integrations.patching import Patches, find
from maskwright.integrations.sglang.common import HOST
from maskwright.request.marks import CLOSED_BY_BUDGET, report_closure
from maskwright.request.stops import Transcript

_REQUEST = "sglang.srt.managers.req:Req"
_REASONS = "sglang.srt.managers.req_types"
# In a finish reason: the text from the stop string that counts to the end of the output.
_TAIL = "maskwright_tail"
# In a finish reason: the end token or stop string whose place a mark has taken, which is no part of the text.
_MATCHED = "maskwright_matched"

scheduler_patches = Patches({_REQUEST: "finished_len finished_reason", f"{_REASONS}:FINISH_LENGTH": "length"})
detokenizer_patches = Patches({})
_transcripts: weakref.WeakKeyDictionary[Any, Transcript] = weakref.WeakKeyDictionary()


def _finish_with(req: Any, reason: Any, **notes: Any) -> None:
    """SGLang tells its reasons apart by class, so this is one of its own, which says more when it is sent."""
    sent = {**reason.to_json(), **notes}
    reason.to_json = sent.copy
    req.finished_reason = reason


@scheduler_patches.around(f"{_REQUEST}._check_str_based_finish")
def _find_stop(original: Any, self: Any, new_accepted_len: int = 1) -> Any:
    if not hasattr(self.grammar, "requirements"):
        return original(self, new_accepted_len)
    try:
        return bool(self.sampling_params.stop_strs) and _stop_after_match(self)
    except Exception as error:
        self.grammar.progress.give_up(error)
        return False


def _stop_after_match(req: Any) -> bool:
    grammar, params = req.grammar, req.sampling_params
    if (transcript := _transcripts.get(req)) is None:
        transcript = _transcripts[req] = Transcript(grammar.requirements.matcher(None), params.stop_strs)
    for position in range(grammar.answer_start + len(transcript.tokens), len(req.output_ids)):
        token, seen = req.output_ids[position], len(transcript.text)
        if token in grammar.requirements.end_ids:
            break
        if not transcript.append(token, grammar.requirements.vocab.decode([token])):
            break
        if hit := transcript.first_stop(seen, keep=params.no_stop_trim):
            tail = transcript.text[hit.start :].decode(errors="ignore")
            _finish_with(req, find(f"{_REASONS}:FINISH_MATCHED_STR")(hit.string), **{_TAIL: tail})
            req.finished_len = position + 1
            return True
    return False


@scheduler_patches.around(f"{_REQUEST}.update_finish_state")
def _add_mark(original: Any, self: Any, new_accepted_len: int = 1) -> None:
    was_running = self.finished_reason is None
    original(self, new_accepted_len)
    if self.finished_reason is None or not was_running or not hasattr(self.grammar, "requirements"):
        return
    progress, reason = self.grammar.progress, self.finished_reason.to_json()
    if reason["type"] not in ("stop", "length"):
        return
    try:
        if mark := progress.mark(self.output_ids, at_limit=reason["type"] == "length"):
            notes = {key: reason[key] for key in reason.keys() & {_TAIL}}
            finish = self.finished_reason
            if mark == CLOSED_BY_BUDGET:
                finish = find(f"{_REASONS}:FINISH_LENGTH")(self.finished_len or len(self.output_ids))
                report_closure(HOST.logger, self.rid)
            _finish_with(self, finish, matched=mark, **notes, **{_MATCHED: reason.get("matched")})
    except Exception as error:
        failure = progress.give_up(error)
        self.finished_reason = find(f"{_REASONS}:FINISH_ABORT")(failure.error, 500, "InternalServerError")


@detokenizer_patches.around("sglang.srt.managers.detokenizer_manager:DetokenizerManager.trim_matched_stop")
def _trim(original: Any, self: Any, output: Any, finished_reason: Any, no_stop_trim: bool) -> Any:
    """Called with the last tokens, and then with the whole text, after which the notes have served."""
    if not finished_reason:
        return output
    is_text = isinstance(output, str)
    reason = {**finished_reason, "matched": finished_reason.get(_MATCHED, finished_reason.get("matched"))}
    if is_text:
        finished_reason.pop(_MATCHED, None)
    if is_text and _TAIL in finished_reason:
        start = output.rfind(finished_reason.pop(_TAIL))
        return output if start < 0 else output[:start] + original(self, output[start:], reason, no_stop_trim)
    return original(self, output, reason, no_stop_trim)
