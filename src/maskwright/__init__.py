"""Maskwright turns constraints into token masks, so that a model can only write valid output."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from maskwright.errors import BudgetError, GrammarError, GrammarWarning, LimitError
from maskwright.limits import Limits
from maskwright.version import __version__ as __version__

if TYPE_CHECKING:
    from maskwright._core import fill_bitmasks, set_thread_count, thread_count
    from maskwright.cache import cache_stats, clear_cache, configure_cache
    from maskwright.decoding import (
        BudgetWarning,
        GenerationError,
        Server,
        ServerError,
        agenerate,
        astream,
        classify,
        generate,
        generate_many,
        stream,
    )
    from maskwright.engine.bitmask import allocate_bitmask, apply_bitmask
    from maskwright.engine.drafts import Draft, DraftContext, DraftMemory, draft_batch
    from maskwright.engine.grammar import Grammar
    from maskwright.engine.matcher import Matcher
    from maskwright.explain import Violation
    from maskwright.frontends.tools.templates import tool_style_of
    from maskwright.instruction import instruction_for
    from maskwright.quote import Quote
    from maskwright.vocabulary import Vocabulary

__all__ = [
    "BudgetError",
    "BudgetWarning",
    "Draft",
    "DraftContext",
    "DraftMemory",
    "GenerationError",
    "Grammar",
    "GrammarError",
    "GrammarWarning",
    "LimitError",
    "Limits",
    "Matcher",
    "Quote",
    "Server",
    "ServerError",
    "Violation",
    "Vocabulary",
    "agenerate",
    "allocate_bitmask",
    "apply_bitmask",
    "astream",
    "cache_stats",
    "classify",
    "clear_cache",
    "configure_cache",
    "draft_batch",
    "fill_bitmasks",
    "generate",
    "generate_many",
    "instruction_for",
    "set_thread_count",
    "stream",
    "thread_count",
    "tool_style_of",
]

# Imported on first use: vLLM loads every plugin in every process, and the guard alone needs none of these.
_MODULES = {
    "BudgetWarning": "decoding",
    "Draft": "engine.drafts",
    "DraftContext": "engine.drafts",
    "DraftMemory": "engine.drafts",
    "GenerationError": "decoding",
    "Grammar": "engine.grammar",
    "Matcher": "engine.matcher",
    "Quote": "quote",
    "Server": "decoding",
    "ServerError": "decoding",
    "Violation": "explain",
    "Vocabulary": "vocabulary",
    "agenerate": "decoding",
    "allocate_bitmask": "engine.bitmask",
    "apply_bitmask": "engine.bitmask",
    "astream": "decoding",
    "cache_stats": "cache",
    "classify": "decoding",
    "clear_cache": "cache",
    "configure_cache": "cache",
    "draft_batch": "engine.drafts",
    "fill_bitmasks": "_core",
    "generate": "decoding",
    "generate_many": "decoding",
    "instruction_for": "instruction",
    "set_thread_count": "_core",
    "stream": "decoding",
    "thread_count": "_core",
    "tool_style_of": "frontends.tools.templates",
}

if not TYPE_CHECKING:  # Hidden from type checkers, which would otherwise accept any misspelt name.

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'maskwright' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"maskwright.{_MODULES[name]}"), name)
        return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
