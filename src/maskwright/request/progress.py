"""One request's progress in the engine: its masks, and what becomes of a token that does not fit."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from maskwright import _core, metrics
from maskwright.engine.bitmask import allocate_bitmask
from maskwright.engine.matcher import Matcher
from maskwright.errors import BudgetError, LimitError, printable
from maskwright.request.admission import Requirements, conflict
from maskwright.request.marks import mark_for
from maskwright.request.recovery import GaveUp, Recoveries, TokenFault, rule_of
from maskwright.request.thinking import HARMONY_THOUGHT, ThoughtLimit, marker_tokens

# The most tokens that one request may take back. Each costs a prefill, and a client can cause them.
MAX_BACKTRACKS = 32


class Step(NamedTuple):
    """`tokens`, drafted or sampled, that would follow `output`.

    The grammar takes them from index `grammar_start` and masks them from `mask_start`. Those before are
    reasoning; both are past the end if it does not end among them.
    """

    progress: Progress
    output: Sequence[int]
    tokens: Sequence[int]
    grammar_start: int = 0
    mask_start: int = 0


class Setback(NamedTuple):
    """Only the first `keep` sampled tokens stand. The request then samples again, or ends with `error`."""

    keep: int
    error: str | None = None
    by_client: bool = False


class Progress:
    """For each step a host calls `fill_batch`, samples, calls `review`, and has the rest accepted.

    None of these raises, which would stop the host's engine. Whatever goes wrong, be it a costly grammar or
    a fault of ours, becomes the request's `failure`, and `review` then lets no further token through.
    """

    def __init__(
        self,
        request_id: str,
        requirements: Requirements,
        count_recovery: Callable[[str], None] = metrics.record_recovery,
    ) -> None:
        self.matcher = requirements.check()
        self.reasons_first = False
        self.failure: Setback | None = None
        """Why the request must end, once that is known."""
        self._request_id = printable(request_id)
        self._requirements = requirements
        self._settings = settings = requirements.decision.settings
        self._logger = settings.host.logger
        self._recoveries = Recoveries(
            settings.on_violation, settings.max_resamples, MAX_BACKTRACKS, count_recovery
        )
        self._may_dead_end = bool(requirements.restricted_by())
        # The last position at which a token was taken back, and the tokens there that lead nowhere.
        self._dead_end_position = -1
        self._dead_ends: list[int] = []
        # For reasoning that comes before the match: the tokens that end it, and where they are forced.
        self._match_start = 0
        self._closing: Sequence[int] = ()
        self._deadline = self._close_at = requirements.room
        self._reasoning_mask: Any = ()
        self._thought_limit = self._limit_on_harmony_thought()
        self.matcher.prefetch()

    def expect_reasoning(self, end: str | Sequence[int] | None, also_ends: Iterable[int]) -> None:
        """The match starts after `end`, a text or its tokens, or with one of the tokens `also_ends`."""
        requirements = self._requirements
        self.reasons_first, self._thought_limit = True, None
        self._reasoning_mask = _mask_of(requirements.allowed_ids, requirements.vocab.size)
        _forbid(self._reasoning_mask, [token for token in also_ends if not self.valid_prefix([token])])
        if end:
            self._closing = marker_tokens(end, requirements.vocab) if isinstance(end, str) else end
            if (deadline := requirements.thinking_deadline(len(self._closing))) is not None:
                self._deadline = self._close_at = deadline

    def accept(self, tokens: Sequence[int]) -> bool:
        """Go on by all of the tokens or by none. Those after the end token are ignored."""
        try:
            for taken, token in enumerate(tokens):
                if self.matcher.is_finished:
                    break
                if not self.matcher.accept(token):
                    self.matcher.rollback(taken)
                    return False
        except Exception as error:
            self.give_up(error)
            return False
        return True

    def valid_prefix(self, tokens: list[int]) -> list[int]:
        try:
            return tokens[: self.matcher.validate(tokens)]
        except LimitError:
            # These are only drafts, and the model may well choose a cheaper way.
            return []
        except Exception as error:
            self.give_up(error)
            return []

    def mark(self, output: Sequence[int], *, at_limit: bool = False) -> str | None:
        """The `stop_reason` that says what a budget did to `output`, were it to end here; see `marks`."""
        if self.reasons_first and not self._match_start:
            return None
        if at_limit and not self.matcher.is_complete:
            return None
        return mark_for(
            self._requirements.decision,
            is_closed=at_limit or self.matcher.closed_by_budget,
            thinking_ended_early=self._thinking_ended_early(output),
        )

    def review(self, step: Step) -> Setback | None:
        """Judge sampled tokens before the host commits them. `None` lets them all through."""
        if self.failure is not None:
            return self.failure
        try:
            return None if self.matcher.is_finished else self._review(step)
        except Exception as error:
            return self.give_up(error)

    def give_up(self, error: Exception) -> Setback:
        """Make an exception this request's `failure`. An adapter calls it for the faults of its own code."""
        if self.failure is not None:
            return self.failure
        if isinstance(error, LimitError):
            return self.refuse(f"the constraint is too costly to follow: {error}")
        self._logger.error("Maskwright failed on request %s", self._request_id, exc_info=error)
        self.failure = Setback(0, describe_fault(error))
        return self.failure

    def refuse(self, why: str, keep: int = 0) -> Setback:
        """End the request for a reason that its client must mend, and that does not quote the output."""
        self._logger.error("Request %s fails: %s", self._request_id, printable(why))
        self.failure = Setback(0, why, by_client=True)
        return Setback(keep, why, by_client=True)

    def _limit_on_harmony_thought(self) -> ThoughtLimit | None:
        """Hosts see no reasoning in gpt-oss, because they write its thought into the constraint."""
        requirements, vocab = self._requirements, self._requirements.vocab
        if HARMONY_THOUGHT.end not in vocab.special_tokens:
            return None
        opening = marker_tokens(HARMONY_THOUGHT.start, vocab)
        deadline = requirements.decision.thinking_deadline(requirements.room, 1)
        if deadline is None or self.valid_prefix(opening) != opening:
            return None
        return ThoughtLimit(HARMONY_THOUGHT, deadline, vocab)

    def _thinking_ended_early(self, output: Sequence[int]) -> bool:
        if self._thought_limit is not None:
            return self._thought_limit.was_reached(output)
        # The host enforces a request's thinking budget by itself.
        budget, length = self._requirements.decision.thinking_budget, self._match_start - len(self._closing)
        return self.reasons_first and (length >= self._deadline or (budget is not None and length >= budget))

    def _review(self, step: Step) -> Setback | None:
        position, start = len(step.output), step.grammar_start
        tokens = step.tokens[: self._requirements.room - position]
        for index, token in enumerate(tokens[:start]):
            forced = self._forced_at(position + index)
            if forced is not None and token != forced:
                fault = TokenFault("refused_token", f"token {token} was sampled where reasoning had to end")
                return self._resample(step, index, fault)
            if token in self._requirements.end_ids:
                if not self._closing or position + index >= self._close_at or self.matcher.is_complete:
                    return None
                self._close_at = position + index
                fault = TokenFault("refused_token", "the model stopped while reasoning, with no answer")
                self._recoveries.record("resample", fault, position + index, token)
                return self._sample_again(step, index, "resample", fault)
        if start > len(tokens):
            return None

        matcher = self._matcher_from(position + start)
        keep = start + matcher.validate(tokens[start:])
        if self._may_dead_end and (setback := self._avoid_dead_end(step, keep)):
            return setback
        # The host drops what follows an end token.
        if keep == len(tokens) or any(token in self._requirements.end_ids for token in tokens[start:keep]):
            return None
        return self._resample(step, keep, self._explain(matcher, tokens[start:keep], tokens[keep]))

    def _avoid_dead_end(self, step: Step, keep: int) -> Setback | None:
        """Take back a valid token that none can follow. It is the only one that has not left the engine."""
        position, ahead, names = len(step.output), self.matcher.fork(), self._requirements.restricted_by()
        for index in range(step.grammar_start, min(keep + 1, len(step.tokens))):
            if index == keep:
                if self._can_go_on(ahead, step, index):
                    return None
                return self.refuse(
                    str(conflict(names, f"no token can follow the first {position + index}")), index
                )
            token = step.tokens[index]
            ahead.accept(token)
            if ahead.is_finished or position + index + 1 == self._requirements.room:
                return None
            if not self._can_go_on(ahead, step, index + 1):
                if not self._recoveries.may_rewind():
                    outcome = f"more than {MAX_BACKTRACKS} tokens led to a dead end"
                    return self.refuse(str(conflict(names, outcome)), index)
                if position + index != self._dead_end_position:
                    self._dead_end_position, self._dead_ends = position + index, []
                self._dead_ends.append(token)
                fault = TokenFault("empty_mask", f"{' and '.join(names)} let nothing follow token {token}")
                self._recoveries.record("backtrack", fault, position + index, token)
                return self._sample_again(step, index, "backtrack", fault)
        return None

    def _can_go_on(self, matcher: Matcher, step: Step, index: int) -> bool:
        """Whether a token is left at `index` once the host's sampler has applied `bad_words` to the mask."""
        mask = allocate_bitmask(1, self._requirements.vocab.size)
        matcher.fill_bitmask(mask)
        position = len(step.output)
        for *head, last in self._requirements.bad_words:
            before = [*step.output[max(0, position - len(head)) :], *step.tokens[:index]]
            if head and before[-len(head) :] == head:
                _forbid(mask[0], [last])
        if position + index == self._dead_end_position:
            _forbid(mask[0], self._dead_ends)
        return bool(mask.any())

    def _resample(self, step: Step, keep: int, fault: TokenFault) -> Setback:
        try:
            if self._recoveries.resample(fault, len(step.output) + keep, step.tokens[keep]):
                return self._sample_again(step, keep, "resample", fault)
            outcome = f"the constraint refused {self._settings.max_resamples + 1} tokens in a row; the last"
        except GaveUp:
            outcome = "the constraint refused a sampled token"
        self._logger.error(
            "Request %s fails: %s %s", self._request_id, outcome, self._place(step, keep, fault)
        )
        self.failure = Setback(0, f"{outcome}: {fault.explanation}")
        return self.failure._replace(keep=keep)

    def _sample_again(self, step: Step, keep: int, action: str, fault: TokenFault) -> Setback:
        place = self._place(step, keep, fault)
        self._logger.warning(
            "Request %s recovers (%s) from %s %s", self._request_id, action, fault.cause, place
        )
        return Setback(keep)

    def _place(self, step: Step, index: int, fault: TokenFault) -> str:
        """For a log: the position and the rule. The output is its user's data, so it takes a setting."""
        rule = fault.violation and rule_of(fault.violation)
        place = f"at output token {len(step.output) + index}" + (f", in {rule[:200]}" if rule else "")
        return printable(f"{place}: {fault.explanation}" if self._settings.log_output else place)

    def _explain(self, matcher: Matcher, before: Sequence[int], token: int) -> TokenFault:
        try:
            violation = _after(matcher, before).explain(token)
        except Exception:
            # An explanation is not worth the engine, and every other request with it.
            self._logger.exception("A refused token could not be explained")
            violation = None
        return TokenFault("refused_token", str(violation or f"token {token} is not allowed here"), violation)

    def _matcher_from(self, position: int) -> Matcher:
        """The matcher; if the match has yet to start, with the budget that is left at `position`."""
        if position != self._match_start and self.matcher.num_steps == 0:
            self._match_start = position
            try:
                self.matcher = self._requirements.matcher_from(position)
            except BudgetError:
                # Reasoning that could not be forced to end has used up the room.
                self.matcher = self._requirements.matcher(None, position)
        return self.matcher

    def _forced_at(self, position: int) -> int | None:
        index = position - self._close_at
        return self._closing[index] if 0 <= index < len(self._closing) else None

    def _amend(self, step: Step, rows: Any) -> None:
        """Write what the matcher does not know of into a request's block of rows."""
        position = len(step.output)
        reasoning_rows = rows if step.mask_start > len(step.tokens) else rows[: step.mask_start]
        for index, row in enumerate(reasoning_rows):
            forced = self._forced_at(position + index)
            if forced is None:
                row[:] = -1
                row[: len(self._reasoning_mask)] = self._reasoning_mask
            else:
                _allow_only(row, forced)
        for index in range(len(step.tokens) + 1):
            if (limit := self._thought_limit) and limit.may_force(position + index):
                drafts = step.tokens[:index]
                forced = limit.forced_token([*step.output, *drafts], _after(self.matcher, drafts))
                if forced is not None:
                    _allow_only(rows[index], forced)
        if position == self._dead_end_position:
            _forbid(rows[0], self._dead_ends)


def describe_fault(error: Exception) -> str:
    """What a client is told of an exception that nothing in its request explains."""
    return f"Maskwright failed on this request: {type(error).__name__}: {printable(str(error)[:500])}"


def fill_batch(
    steps: Sequence[Step], bitmask: Any, stride: int, first_rows: Iterable[int] | None = None
) -> None:
    """Fill a block of `stride` rows for each step, one for each draft and one more, in one native call.

    The blocks follow each other, unless `first_rows` says where each starts.
    """
    blocks = dict(zip(first_rows or range(0, len(steps) * stride, stride), steps, strict=True))
    try:
        _fill_blocks(blocks, bitmask, stride)
    except Exception:
        # One at a time, to learn whose fault it is.
        for first_row, step in blocks.items():
            try:
                _fill_blocks({first_row: step}, bitmask, stride)
            except Exception as error:
                step.progress.give_up(error)
    for first_row, step in blocks.items():
        if step.progress.failure is not None:
            # Whatever is sampled will be dropped, but a sampler needs something to choose from.
            bitmask[first_row : first_row + stride] = -1


def _fill_blocks(blocks: Mapping[int, Step], bitmask: Any, stride: int) -> None:
    filled, rows, drafts = [], [], []
    for first_row, (progress, output, tokens, start, _) in blocks.items():
        if start > len(tokens) or progress.failure is not None:
            continue
        if progress.reasons_first:
            progress._matcher_from(len(output) + start)
        filled.append(progress)
        rows.append(first_row + start)
        if stride > 1:
            # No id is negative, so the padding has the unused rows repeat the last mask.
            drafts.append([*tokens[start:], *[-1] * (stride - 1 - len(tokens))])
    try:
        _core.fill_bitmasks([progress.matcher for progress in filled], bitmask, rows, drafts or None)
    except LimitError as error:
        for failed in error.indices:
            filled[failed].give_up(error)
    for first_row, step in blocks.items():
        if step.mask_start or step.progress._dead_ends or step.progress._thought_limit:
            step.progress._amend(step, bitmask[first_row : first_row + stride])


def _after(matcher: Matcher, tokens: Sequence[int]) -> Matcher:
    ahead = matcher.fork()
    for token in tokens:
        ahead.accept(token)
    return ahead


def _allow_only(row: Any, token: int) -> None:
    row[:] = 0
    row.view(np.uint32)[token >> 5] = 1 << (token & 31)


def _mask_of(tokens: Sequence[int] | None, vocab_size: int) -> Any:
    """A row that allows just these tokens, or all if there is no list."""
    row = allocate_bitmask(1, vocab_size)[0]
    if tokens is not None:
        _forbid(row, tokens)
        np.invert(row, out=row)
    return row


def _forbid(row: Any, tokens: Iterable[int]) -> None:
    words = row.view(np.uint32)
    for token in tokens:
        if token >> 5 < len(words):
            words[token >> 5] &= ~np.uint32(1 << (token & 31))
