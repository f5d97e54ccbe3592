"""How a constraint is put to a model. It is decided once, and holds for every question."""

from __future__ import annotations

import copy
import dataclasses
from functools import cached_property
from typing import Literal

from maskwright.cache.compilation import compilation_of
from maskwright.compiler.recipe import Recipe
from maskwright.decoding.options import Options
from maskwright.engine.grammar import Grammar
from maskwright.engine.quotes import has_quotes, with_free_quotes
from maskwright.instruction import instruction_if
from maskwright.request.thinking import ThoughtLimit

Think = bool | Literal["auto"]
# Each label costs a few rows of logits, so past this many a mask chooses among them.
_MOST_SCORED_LABELS = 256


@dataclasses.dataclass
class Method:
    grammar: Grammar | None
    options: Options
    instruction: str = ""
    lists_labels: bool | None = None
    """Whether labels that are scored are listed in the prompt. `None` scores them both ways."""
    think: Think = False
    thought_tokens: int | None = None
    """Ends a thought that `think=True` asked for after this many tokens."""
    thought_limit: ThoughtLimit | None = None
    """For a thought that is part of the grammar."""
    reports_fields: bool = True

    def with_options(self, options: Options) -> Method:
        """For options that differ only in their validator or in streaming, on which nothing below depends."""
        _ = self.has_quotes, self.loose_grammar, self.labels  # Worked out once for all the copies.
        twin = copy.copy(self)
        twin.options = options
        return twin

    @cached_property
    def is_json(self) -> bool:
        recipe = self._recipe
        return recipe is not None and recipe.front_end.whole_schema(recipe.source, recipe.options) is not None

    @cached_property
    def has_quotes(self) -> bool:
        return self.grammar is not None and has_quotes(self.grammar)

    @cached_property
    def loose_grammar(self) -> Grammar | None:
        """The grammar with any string for a quote, if its quotes are checked once the answer is written.

        Log probabilities must be those of the text, so with them only the mask holds a quote.
        """
        is_checked_later = self.is_json and self.options.logprobs is None
        return with_free_quotes(self.grammar) if self.grammar and is_checked_later else None

    @property
    def weighs_values(self) -> bool:
        """Whether an unlikely value is a bad sign. It is not if the caller samples, or in a long program."""
        is_pattern = self._recipe is not None and self._recipe.kind == "regex"
        return (self.is_json or is_pattern) and self._is_greedy

    @property
    def chooses_whole_values(self) -> bool:
        """That is backtracking. A budget leaves no room for it, and log probabilities go token by token."""
        options = self.options
        may_go_back = options.on_violation == "backtrack" and not options.budget and options.logprobs is None
        return self.weighs_values and may_go_back

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """The choices, if each can be scored whole. The options below all work token by token."""
        recipe, options = self._recipe, self.options
        if not (recipe and recipe.front_end.is_only_labels and self._is_greedy and options.natural_spelling):
            return ()
        if options.stop or options.processors or options.logit_bias or options.logprobs is not None:
            return ()
        labels = tuple(dict.fromkeys(recipe.source))
        return labels if 1 < len(labels) <= _MOST_SCORED_LABELS and all(labels) else ()

    @property
    def instruction_after_thought(self) -> str:
        """Labels are listed then, since the model has only to say which one its thought means."""
        return self.instruction or (
            instruction_if(self.lists_labels is not False, self.grammar) if self.labels else ""
        )

    @property
    def _is_greedy(self) -> bool:
        return not (self.options.temperature or self.options.sampler or self.options.beams > 1)

    @property
    def _recipe(self) -> Recipe | None:
        return None if self.grammar is None else compilation_of(self.grammar).recipe
