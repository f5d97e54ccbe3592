"""Offers the backend's name in each process, and patches SGLang once the server's arguments choose it.

SGLang only logs what a plugin or a hook of its registry raises, and then serves without it. So the patches
are our own, and are checked and applied in the constructors of its processes, where an error stops the start.
"""

from __future__ import annotations

import functools
import importlib
from importlib.metadata import version
from typing import Any

from maskwright import metrics
from maskwright.integrations.patching import Patches, after_import, find, wrap
from maskwright.integrations.sglang import endings, front_end, tool_calls
from maskwright.integrations.sglang.common import BACKEND, HOST, server_settings

_SERIES = "1.0."
_REGISTRY = "sglang.srt.constrained.base_grammar_backend"
_CHOICES = "sglang.srt.arg_groups.choices"
_ALGORITHMS = "sglang.srt.speculative.spec_info"
_DETOKENIZER = "sglang.srt.managers.detokenizer_manager"
_TOKENIZER = "sglang.srt.managers.tokenizer_manager"


@functools.cache
def register() -> None:
    """Make `maskwright` a backend name in this process. Nothing else changes until it is chosen."""
    after_import(_CHOICES, lambda: find(f"{_CHOICES}:add_grammar_backend_choices")([BACKEND]))
    after_import(_REGISTRY, lambda: find(f"{_REGISTRY}:register_grammar_backend")(BACKEND, _start_backend))
    after_import(_ALGORITHMS, _offer_drafts)
    for module, name, start in (
        (_TOKENIZER, "TokenizerManager", _start_front_end),
        (_DETOKENIZER, "DetokenizerManager", _start_detokenizer),
    ):
        after_import(module, functools.partial(_watch, f"{module}:{name}.__init__", start))


def problems() -> list[str]:
    """Why the backend cannot run on the installed SGLang; nothing if it can. This imports all of SGLang."""
    try:
        groups = (front_end.patches, tool_calls.patches, endings.detokenizer_patches, *_scheduler_patches())
    except ImportError as error:
        return [str(error)]
    return [mismatch for group in groups for mismatch in group.mismatches()]


def _watch(path: str, start: Any) -> None:
    """This runs inside SGLang's imports, whichever backend is chosen, so it must not raise."""
    try:
        wrap(path, start)
    except AttributeError as error:
        HOST.logger.warning("%s", _unsupported(f"{path} is missing ({error})"))


def _offer_drafts() -> None:
    """This too runs inside SGLang's imports, and must not raise."""
    try:
        register_as = find(f"{_ALGORITHMS}:SpeculativeAlgorithm.register")
        register_as(BACKEND, supports_overlap=True, spec_class=_module("algorithm").Algorithm)(_draft_worker)
    except (ImportError, AttributeError, TypeError) as error:
        HOST.logger.warning("Maskwright cannot offer its speculative algorithm on this SGLang: %s", error)


def _draft_worker(server_args: Any) -> Any:
    try:
        worker = _module("worker")
    except ImportError as error:
        raise ValueError(_unsupported(f"its drafts need what is missing ({error})")) from None
    _apply(worker.patches)
    return worker.DraftWorker


def _scheduler_patches() -> tuple[Patches, ...]:
    return _module("scheduler").patches, endings.scheduler_patches


def _module(name: str) -> Any:
    """One of those beside this that cannot be loaded without SGLang."""
    return importlib.import_module(f"{__package__}.{name}")


def _start_backend(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: Any) -> Any:
    # The scheduler answers for every process, since it alone is sure to get here.
    if found := problems():
        raise ValueError(_unsupported("; ".join(found)))
    if not (installed := version("sglang")).startswith(_SERIES):
        HOST.logger.warning(
            "Maskwright has not been tried on SGLang %s, but all that it wraps fits", installed
        )
    _apply(*_scheduler_patches())
    return _module("backend").create_backend(tokenizer, vocab_size)


def _start_front_end(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    if _is_chosen():
        _apply(front_end.patches, tool_calls.patches)
        front_end.start()
    original(self, *args, **kwargs)


def _start_detokenizer(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
    if _is_chosen():
        _apply(endings.detokenizer_patches)
    original(self, *args, **kwargs)


def _is_chosen() -> bool:
    try:
        return bool(find("sglang.srt.runtime_context:get_exec")().kernel.grammar_backend == BACKEND)
    except (ImportError, AttributeError):
        # A server with another backend must still start. With ours, the scheduler refuses to.
        return False


@functools.cache
def _apply(*groups: Patches) -> None:
    server_settings()  # A bad variable stops the start, rather than the first request.
    if mismatches := [mismatch for group in groups for mismatch in group.mismatches()]:
        raise ValueError(_unsupported("; ".join(mismatches)))
    for group in groups:
        group.apply()
    metrics.register_with_prometheus()


def _unsupported(why: str) -> str:
    return (
        f"the {BACKEND} backend cannot run on this SGLang, {version('sglang')}: {why}. "
        f"Install sglang=={_SERIES}*, or choose another backend"
    )
