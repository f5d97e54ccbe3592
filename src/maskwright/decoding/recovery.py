"""Sampling one output, and recovering when a token does not fit."""

from __future__ import annotations

import operator
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from maskwright import metrics
from maskwright.decoding.choices import Choices
from maskwright.decoding.drafts import OwnDrafts
from maskwright.decoding.job import Search
from maskwright.decoding.options import Logits, Options
from maskwright.decoding.output import Output
from maskwright.decoding.results import Result
from maskwright.decoding.sampling import adjust, draw
from maskwright.decoding.scores import Scorer, TokenScore
from maskwright.decoding.validation import Objection, objection_to
from maskwright.frontends.markers import shared_length
from maskwright.request.recovery import Action, GaveUp, TokenFault

# Streamed text lags by the depth of backtracking, so the default is short.
_STREAMING_DEPTH = 8


class SamplingJob(Search):
    """A depth-first search that takes its first path unless something goes wrong."""

    def __init__(self, prompt: list[int], output: Output, options: Options, max_tokens: int) -> None:
        super().__init__(prompt, output, options, max_tokens)
        self._forced_positions: list[int] = []
        self._shortest_length = 0
        self._course: list[int] = []
        self.own_drafts: OwnDrafts | None = None
        """Used unless the options have a `drafter`."""
        self._start()

    def steer(self, position: int, tokens: list[int]) -> None:
        """Go back to `position`, even from the end, and take these tokens as if they were drawn there."""
        self._results, self.outputs = [], []
        self._choices.rewind(position)
        self._note_rewind()
        self._course = self.output.tokens + tokens
        if self._restart_position is not None:
            self._restart_position = min(self._restart_position, position)

    def finish_with(self, tokens: Sequence[int]) -> Result:
        """End with a whole output that was chosen in another way."""
        for token in (*tokens, self.output.vocab.eos_token_ids[0]):
            self.output.push(token)
        self._results = [self._result(self.output, "stop")]
        return self._results[0]

    def take_shortest_length(self) -> int:
        """The fewest tokens that the output has had since the last call."""
        shortest, self._shortest_length = self._shortest_length, len(self.output.tokens)
        return shortest

    def _start(self) -> None:
        options = self._options
        self._choices = Choices(self.output, _depth(options), keep_rivals=options.validator is not None)
        self._random = np.random.default_rng(None if options.seed is None else int(options.seed) % 2**64)
        self._draft: list[int] = []
        self._course = []
        self._unscored: list[int] = []
        self._recomputed = False
        self._started = False

    def _restart(self, position: int) -> None:
        self.output.avoids_stops = False
        self.output.rewind(position)
        self._note_rewind()
        self._start()

    def _queries(self) -> list[list[int]]:
        if not self._started:
            self._started = True
            self._take_forced()
        if self.done:
            return []
        sequence = self.prompt + self.output.tokens
        self._draft = self._ahead_on_course()[:-1] or self._next_draft(sequence)
        # Forced tokens are fed in this pass anyway, so the logits before each come almost free.
        forced = self._forced_positions if self.keeps_scores else ()
        self._unscored = [position for position in forced if self.output.scores[position] is None]
        earlier = [sequence[: len(self.prompt) + position] for position in self._unscored]
        return [*earlier, *(sequence + self._draft[:length] for length in range(len(self._draft) + 1))]

    def _advance(self, logits: Logits) -> None:
        tokens, rewinds = self.output.tokens, self._recoveries.rewinds
        start, is_steered = len(tokens), len(self._ahead_on_course()) > 1
        for position, row in zip(self._unscored, logits, strict=False):
            self.output.score(position, row)
        # A draft only saves passes: each token is still drawn from the model's own logits.
        for length, row in enumerate(logits[len(self._unscored) :]):
            if self.done or self._recoveries.rewinds != rewinds:
                break
            if tokens[start:] == self._draft[:length]:
                self._choose(row)
                self._take_forced()
        if self._draft and not is_steered:
            metrics.record_drafts(len(self._draft), shared_length([self._draft, tokens[start:]]))
        if self.done and self.own_drafts:
            self.own_drafts.learn_from(self.output)

    def final_text(self) -> bytes:
        restart = self._restart_position
        return self.output.text_before(self._choices.final_length if restart is None else restart)

    def _forced_count(self) -> int:
        return len(self._forced_positions)

    def _ahead_on_course(self) -> list[int]:
        """What is left of the tokens that `steer` gave. Once the output has left them, they are dropped."""
        tokens = self.output.tokens
        if self._course and self._course[: len(tokens)] != tokens:
            self._course = []
        return self._course[len(tokens) :]

    def _next_draft(self, sequence: list[int]) -> list[int]:
        position = len(self.output.tokens)
        room = self.max_tokens - position - 1
        if self._options.drafter is None:
            return self.own_drafts.after(self.output, room) if self.own_drafts else []
        draft = [operator.index(token) for token in self._options.drafter(list(sequence))][:room]
        length = self.output.valid_length(draft)
        if length < len(draft):
            explanation = f"the draft's {self.output.describe(draft[length])} is not allowed there"
            fault = TokenFault("refused_token", explanation)
            self._recoveries.record("drop_draft", fault, position + length, draft[length])
        return draft[:length]

    def _take_forced(self) -> None:
        """Go on for as long as the model has no say."""
        output, options = self.output, self._options
        while not self.done:
            hit = output.find_stop(output.forced_text()) if options.stop else None
            if hit and hit.explanation:
                self._note_avoided_stop(self._choices.final_length)
                self._leave_dead_end(TokenFault("stop_string", hit.explanation))
                continue
            skips = options.skip_forced and not options.processors and not self._ahead_on_course()
            forced = output.forced_tokens() if skips else []
            if not forced:
                return
            rewinds = self._recoveries.rewinds
            for token in forced:
                if self.done or self._recoveries.rewinds != rewinds:
                    break
                self._forced_positions.append(len(output.tokens))
                self._take(token)

    def _choose(self, row: Logits) -> None:
        """Draw from one row of logits until a token fits."""
        logits = adjust(row, self.prompt, self.output.tokens, self._options)
        allowed = self._choices.unbanned(self.output.allowed(len(logits)))
        tokens = allowed[logits[allowed] > -np.inf]
        fault = TokenFault("empty_mask", self._why_empty(allowed))
        if broken := int(np.isnan(logits[allowed]).sum()):
            fault = TokenFault(
                "nan", f"the logits of {broken:,} of the {len(allowed):,} allowed tokens are NaN"
            )
            self._recoveries.abort_if_asked(fault)
            if len(tokens):
                self._note("resample", fault, None)
            elif not self._recomputed:
                self._recomputed = True
                self._note("recompute", fault, None)
                return
        self._recomputed = False

        while len(tokens):
            steered = self._ahead_on_course()[:1]
            if steered and steered[0] in tokens:
                token = steered[0]
            else:
                token = self._draw_within_budget(self._choices.preferred(tokens), logits)
            rejection = self._rejection(token, tokens)
            if rejection is None:
                self._choices.add(tokens, logits[tokens])
                score = Scorer(row, self.output.matcher, allowed).of(token) if self.keeps_scores else None
                self._take(token, score)
                return
            fault, tokens = rejection
            if not self._recoveries.resample(fault, len(self.output.tokens), token):
                break
        self._leave_dead_end(fault)

    def _why_empty(self, allowed: NDArray[np.intp]) -> str:
        if not len(allowed):
            return "no token of the model can continue the output"
        examples = ", ".join(self.output.describe(int(token)) for token in allowed[:3])
        more = f" and {len(allowed) - 3:,} more" if len(allowed) > 3 else ""
        return f"every token that the constraint allows has a logit of -inf: {examples}{more}"

    def _draw_within_budget(self, tokens: NDArray[np.intp], logits: Logits) -> int:
        """Draw as if there were no budget. Only if that token does not fit is the output closed."""
        beyond = self.output.beyond_budget(len(logits))
        beyond = beyond[logits[beyond] > -np.inf]
        if len(beyond):
            wanted = self._draw(np.union1d(tokens, beyond), logits)
            if wanted not in beyond:
                return wanted
            self.output.note_closing(wanted)
        return self._draw(tokens, logits)

    def _draw(self, tokens: NDArray[np.intp], logits: Logits) -> int:
        if self._options.sampler is None:
            return int(tokens[draw(logits[tokens], self._options, self._random)])
        masked = np.full_like(logits, -np.inf)
        masked[tokens] = logits[tokens]
        return operator.index(self._options.sampler(masked))

    def _rejection(self, token: int, tokens: NDArray[np.intp]) -> tuple[TokenFault, NDArray[np.intp]] | None:
        """Why a drawn token will not do, and the tokens that are left to draw from."""
        output = self.output
        if token not in tokens:
            explainable = output.matcher is not None and 0 <= token < output.vocab.size
            violation = output.matcher.explain(token) if output.matcher and explainable else None
            explanation = str(violation or f"{output.describe(token)} is masked out here")
            return TokenFault("refused_token", explanation, violation), tokens
        hit = output.find_stop(output.text_of(token))
        if hit is None or hit.explanation is None:
            return None
        self._note_avoided_stop(self._choices.final_length)
        # Thousands of tokens may start the same way, and each would cost an attempt.
        culprit = output.text_of(token)[: hit.end - len(output.text)]
        others = [not output.text_of(other).startswith(culprit) for other in tokens.tolist()]
        return TokenFault("stop_string", hit.explanation), tokens[others]

    def _take(self, token: int, score: TokenScore | None = None) -> None:
        output = self.output
        hit = output.find_stop(output.text_of(token))
        output.push(token, score)
        if hit or output.has_end_token:
            end = hit.start if hit else None
            if objection := objection_to(self._options.validator, output.text[:end]):
                self._redo(objection)
            else:
                self._results = [self._result(output, output.finish_reason, end)]
        elif len(output.tokens) >= self.max_tokens:
            self._results = [self._result(output, "length")]

    def _leave_dead_end(self, fault: TokenFault) -> None:
        if self._options.on_violation != "backtrack":
            raise GaveUp(fault)
        self._spend_rewind(fault)
        self._note("backtrack", fault, self._choices.ban_last())

    def _redo(self, objection: Objection) -> None:
        fault = TokenFault("validator", objection.explanation)
        self._recoveries.abort_if_asked(fault)
        self._spend_rewind(fault)
        self._note("redo", fault, self._choices.reopen(objection))

    def _spend_rewind(self, fault: TokenFault) -> None:
        if not self._choices and self._choices.depth_was_reached:
            outcome = f"no other choice is within max_depth ({_depth(self._options)})"
        elif not self._choices:
            outcome = "no other choice is left"
        elif not self._recoveries.may_rewind():
            outcome = f"gave up after max_attempts ({self._options.max_attempts}) rewinds"
        else:
            return
        raise GaveUp(fault, outcome)

    def _note(self, action: Action, fault: TokenFault, token: int | None) -> None:
        self._note_rewind()
        self._recoveries.record(action, fault, len(self.output.tokens), token)

    def _note_rewind(self) -> None:
        length = len(self.output.tokens)
        self._shortest_length = min(self._shortest_length, length)
        while self._forced_positions and self._forced_positions[-1] >= length:
            self._forced_positions.pop()


def _depth(options: Options) -> int | None:
    redoes = options.validator is not None and options.on_violation != "abort"
    if options.on_violation != "backtrack" and not redoes:
        return 0
    if options.max_depth is None:
        return _STREAMING_DEPTH if options.stream and not redoes else None
    return int(options.max_depth)
