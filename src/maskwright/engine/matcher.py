"""One output's progress through a grammar."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from maskwright import _core
from maskwright.cache.compilation import compilation_of
from maskwright.engine.drafts import Draft, DraftContext, draft_batch
from maskwright.engine.forcing import forced_tokens
from maskwright.engine.grammar import Grammar
from maskwright.engine.natural import natural_for
from maskwright.vocabulary import Vocabulary
from maskwright.vocabulary.vocabulary import native_of

if TYPE_CHECKING:
    from maskwright.explain import Violation


# A subclass rather than a wrapper, so that the calls made for every token run no Python.
class Matcher(_core.Matcher):
    """Says which tokens may come next, and follows the ones that are chosen.

    With `max_tokens`, any output sampled from the masks is complete within that many tokens, the end token
    included, and `closed_by_budget` says whether that narrowed a mask on the way. `BudgetError` is raised if
    no output fits. Without `max_tokens`, the matcher never closes an output early.

    `eos_token_ids` adds end tokens to the vocabulary's. Tokens in `banned_token_ids`, or outside
    `allowed_token_ids`, are never allowed, even if they are end tokens. `GrammarError` is raised if that is
    found to leave no output.

    `natural_spelling` holds choices and enum values to the tokenizer's own tokens, and allows the space that
    SentencePiece puts before a first word. By default it is on for a grammar that was made `for_writing`.
    """

    def __init__(
        self,
        grammar: Grammar,
        vocab: Vocabulary,
        *,
        max_tokens: int | None = None,
        eos_token_ids: Iterable[int] = (),
        banned_token_ids: Iterable[int] = (),
        allowed_token_ids: Iterable[int] | None = None,
        natural_spelling: bool | None = None,
    ) -> None:
        if not isinstance(grammar, Grammar):
            raise TypeError(f"expected a Grammar, not {type(grammar).__name__}; use Grammar.from_json_schema")
        if not isinstance(vocab, Vocabulary):
            raise TypeError(
                f"expected a Vocabulary, not {type(vocab).__name__}; use Vocabulary.from_tokenizer"
            )
        self.grammar = grammar
        self.vocab = vocab
        self.eos_token_ids = (*vocab.eos_token_ids, *eos_token_ids)
        self._banned = list(banned_token_ids)
        self._allowed = None if allowed_token_ids is None else list(allowed_token_ids)
        compilation = compilation_of(grammar)
        is_natural = compilation.is_for_writing if natural_spelling is None else natural_spelling
        spaced, label_tokens = natural_for(compilation, vocab) if is_natural else (None, {})
        self._followed = spaced or compilation
        super().__init__(
            self._followed.program,
            native_of(vocab),
            self.eos_token_ids,
            max_tokens,
            self._banned,
            self._allowed,
            label_tokens,
        )

    def fork(self) -> Matcher:
        """An independent copy, with the same history, in constant time."""
        twin = type(self).__new__(type(self))
        _core.Matcher.__init__(twin, self)
        twin.__dict__.update(self.__dict__)
        return twin

    __copy__ = fork

    def explain(self, token_or_text: int | str | bytes) -> Violation | None:
        """Why a token or a text cannot come next, or `None` if it can."""
        from maskwright.explain import Setup, explain

        setup = Setup(self._followed, self.vocab, self.eos_token_ids, self._banned, self._allowed)
        return explain(self, setup, token_or_text)

    def forced_tokens(self) -> list[int]:
        """The tokens that must come next, without a last one that could merge with the text after it."""
        return forced_tokens(self, self.vocab)

    def draft(self, context: DraftContext, max_tokens: int = 8, min_confidence: float = 0.0) -> Draft:
        """The tokens that the model is likely to write next, for it to verify in one pass.

        `accept` would take them all, and the matcher does not change. The draft ends before the first token
        whose confidence is below `min_confidence`. `context` learns from the tokens accepted since its last
        draft, so those must be the model's own.
        """
        return draft_batch([self], [context], max_tokens, min_confidence)[0]


def allows_leading_space(matcher: Matcher) -> bool:
    """Whether a space at the start of the output is the tokenizer's dummy, and so no part of the answer."""
    return matcher._followed is not compilation_of(matcher.grammar)
