"""SGLang's `BaseGrammarObject`, twice over: inside and outside of its wrapper for reasoning.

That wrapper knows how each model opens and ends its reasoning, and hands the tokens of the answer on to a
`CompiledConstraint`. But it hides the other tokens, which count against the budget, and it fills masks one
row at a time. So an `SglangGrammar` stands around both: it sees every token, and fills a whole batch's rows.

SGLang's scheduler catches only the `ValueError` by which a token is refused. Any other exception becomes the
failure of its request.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject, GrammarRow, GrammarStats
from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

from maskwright.engine.bitmask import allocate_bitmask, apply_bitmask
from maskwright.engine.grammar import Grammar
from maskwright.engine.matcher import Matcher
from maskwright.integrations.sglang.common import HOST
from maskwright.request.admission import Requirements, conflict
from maskwright.request.constraint import RequestError
from maskwright.request.drafts import Answer
from maskwright.request.policy import Decision
from maskwright.request.progress import Progress, Setback, Step, fill_batch
from maskwright.vocabulary import Vocabulary


class CompiledConstraint(BaseGrammarObject):  # type: ignore[misc]
    """A compiled constraint. The copy that a request gets is then given that request's `progress`.

    It holds the saved form. In SGLang's cache a `Grammar` would keep its automaton alive, past our own limit.
    """

    progress: Progress | None = None
    loaded: Grammar | None = None
    """Spares the scheduler's loop a load for the first request. SGLang caches a copy, which has none."""

    def __init__(
        self,
        saved: bytes,
        vocab: Vocabulary,
        decision: Decision,
        fields: dict[str, Any],
        arguments: dict[str, Any],
    ) -> None:
        super().__init__()
        self.vocab, self.decision = vocab, decision
        self.fields, self.arguments = fields, arguments
        self.grammar_stats = GrammarStats()
        self._saved = saved

    def load(self) -> Grammar:
        return self.loaded or Grammar.from_bytes(self._saved, limits=self.decision.settings.limits)

    def copy(self) -> CompiledConstraint:
        twin = CompiledConstraint(self._saved, self.vocab, self.decision, self.fields, self.arguments)
        twin.grammar_stats.is_cache_hit = True
        return twin

    def memory_size_bytes(self) -> int:
        return len(self._saved)

    def accept_token(self, token: int) -> None:
        if not self.try_accept_tokens([token]):
            raise ValueError("the constraint refuses a sampled token")

    def try_accept_tokens(self, tokens: list[int]) -> bool:
        if self.progress is None:
            # The wrapper asks a fresh copy whether an answer can start with a tool call.
            return Matcher(self.load(), self.vocab).validate(tokens) == len(tokens)
        return self.progress.accept(tokens)

    def rollback(self, k: int) -> None:
        if self.progress is not None:
            self.progress.matcher.rollback(k)

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        """The row was filled with its batch, before the wrapper got to amend it."""


class SglangGrammar(BaseGrammarObject):  # type: ignore[misc]
    """`compiled` is a `CompiledConstraint`, or SGLang's wrapper for reasoning around one."""

    allocate_vocab_mask = staticmethod(XGrammarGrammarBackend.allocate_vocab_mask)
    move_vocab_mask = staticmethod(XGrammarGrammarBackend.move_vocab_mask)
    can_be_held = False
    """Whether the scheduler can have this request sample a token again."""

    def __init__(self, request_id: str, compiled: Any, requirements: Requirements, min_tokens: int) -> None:
        super().__init__()
        self.requirements = requirements
        self.progress = answer_in(compiled).progress = Progress(request_id, requirements)
        self.grammar_stats = answer_in(compiled).grammar_stats
        self._compiled = compiled
        self._reasoner = None if isinstance(compiled, CompiledConstraint) else compiled
        self._min_tokens = min_tokens
        self._may_dead_end = bool(requirements.restricted_by())
        # Under overlap scheduling, the request's own list is a step behind.
        self._output: list[int] = []
        if self._awaits_opener():
            self._offer_reasoning(compiled)
        elif not self._is_answering():
            self._expect_reasoning(compiled)

    @property
    def answer_start(self) -> int:
        """How many tokens of the output are reasoning."""
        return len(self._output) - self.progress.matcher.num_steps

    def answer_to(self, prompt: Sequence[int]) -> Answer | None:
        """What to draft from, unless a mask after a draft could decide something for the request itself."""
        if not self._is_answering() or len(self._output) < self._min_tokens or self._may_dead_end:
            return None
        return Answer(self.progress, self.requirements, prompt, self._output)

    def review(self, tokens: list[int]) -> Setback | None:
        try:
            return self.progress.review(self._sampled_step(tokens))
        except Exception as error:
            return self.progress.give_up(error)

    def accept_token(self, token: int) -> None:
        if self.progress.failure is None and not self.is_terminated():
            try:
                self._compiled.accept_token(token)
            except ValueError:
                raise
            except Exception as error:
                self.progress.give_up(error)
            else:
                self._output.append(token)
                self.current_token = token
        if self.progress.failure is not None:
            raise ValueError(self.progress.failure.error)

    def rollback(self, k: int) -> None:
        try:
            self._compiled.rollback(k)
            del self._output[len(self._output) - k :]
        except Exception as error:
            self.progress.give_up(error)

    def is_terminated(self) -> bool:
        return self.progress.matcher.is_finished

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        self.fill_vocab_mask_batched([GrammarRow(idx, self)], vocab_mask)

    @staticmethod
    def fill_vocab_mask_batched(entries: Sequence[Any], vocab_mask: Any) -> None:
        ours = {row: grammar for row, grammar in entries if isinstance(grammar, SglangGrammar)}
        for row, grammar in entries:
            if row not in ours:
                grammar.fill_vocab_mask(vocab_mask, row)
        rows = vocab_mask.numpy()
        fill_batch([grammar._next_step() for grammar in ours.values()], rows, 1, list(ours))
        for row, grammar in ours.items():
            if grammar._reasoner is not None or grammar._min_tokens:
                try:
                    grammar._amend(vocab_mask, row, rows[row])
                except Exception as error:
                    grammar.progress.give_up(error)
                if grammar.progress.failure is not None:
                    rows[row] = -1

    @staticmethod
    def apply_vocab_mask(logits: Any, vocab_mask: Any) -> None:
        if not logits.is_cpu:
            XGrammarGrammarBackend.apply_vocab_mask(logits, vocab_mask)
            return
        try:
            apply_bitmask(logits, vocab_mask)
        except Exception:
            # No request is to blame, and the review still refuses each token that does not fit.
            HOST.logger.exception("Maskwright could not apply a step's masks")

    def _is_answering(self) -> bool:
        reasoner = self._reasoner
        return reasoner is None or reasoner.reasoning_in_grammar or reasoner.tokens_after_end >= 0

    def _awaits_opener(self) -> bool:
        """The model's first token either opens its reasoning or starts the answer."""
        return self._reasoner is not None and not self._is_answering() and self._reasoner.tokens_in_think < 0

    def _expect_reasoning(self, reasoner: Any) -> None:
        tool_start = reasoner.tool_start_ids
        self.progress.expect_reasoning(reasoner.think_end_ids, tool_start if len(tool_start) == 1 else ())

    def _offer_reasoning(self, reasoner: Any) -> None:
        """Where the model may do without, and there is no room to reason, it must."""
        row, opener = allocate_bitmask(1, self.requirements.vocab.size), reasoner.think_start_id
        try:
            self._expect_reasoning(reasoner)
            fill_batch([Step(self.progress, [], [], 1, 1)], row, 1)
            has_room = row[0, opener >> 5] >> (opener & 31) & 1
        except RequestError:
            has_room = False
        if not has_room:
            reasoner.maybe_init_reasoning(False)
            self.progress.reasons_first = False

    def _next_step(self) -> Step:
        start = 0 if self._is_answering() or self._awaits_opener() else 1
        return Step(self.progress, self._output, [], start, start)

    def _sampled_step(self, tokens: list[int]) -> Step:
        reasoner, output = self._reasoner, self._output
        if reasoner is None or self._is_answering():
            return Step(self.progress, output, tokens)
        if self._awaits_opener() and tokens[0] != reasoner.think_start_id:
            self.progress.reasons_first = False
            return Step(self.progress, output, tokens)
        # The wrapper can only say where reasoning ends by being led there, and back.
        taken = 0
        while taken < len(tokens) and not self._is_answering():
            reasoner.accept_token(tokens[taken])
            taken += 1
        # The tokens that open a tool call end reasoning, but belong to the answer.
        start = taken - self.progress.matcher.num_steps if self._is_answering() else taken + 1
        reasoner.rollback(taken)
        if start < 0:
            return Step(self.progress, output[:start], output[start:] + tokens)
        return Step(self.progress, output, tokens, start, start)

    def _amend(self, vocab_mask: Any, index: int, row: Any) -> None:
        reasoner = self._reasoner
        if reasoner is not None and self._awaits_opener():
            reasoner.fill_vocab_mask(vocab_mask, index)
        elif reasoner is not None and reasoner.tokens_after_end < 0:
            # Its thinking budget and banned tokens only narrow our row, in which the end may be forced.
            ours = row.copy()
            reasoner.fill_vocab_mask(vocab_mask, index)
            row &= ours
            if not row.any():
                row[:] = ours
        if len(self._output) < self._min_tokens and self.progress.matcher.is_complete:
            allowed = np.unpackbits(row.view(np.uint8), bitorder="little")
            allowed[list(self.requirements.end_ids)] = 0
            if not allowed.any():
                error = conflict(["min_tokens"], f"the match is whole after {len(self._output)} tokens")
                self.progress.refuse(str(error))


def answer_in(compiled: Any) -> Any:
    """The `CompiledConstraint` in what a request has as its grammar, or else `None`."""
    inner = getattr(compiled, "grammar", compiled)
    return inner if isinstance(inner, CompiledConstraint) else None
