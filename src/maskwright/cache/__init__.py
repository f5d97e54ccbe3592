"""Compiles each constraint once, and keeps the results within limits in bytes."""

from __future__ import annotations

import os

from maskwright import _core
from maskwright.cache.config import CacheSettings
from maskwright.cache.store import store as _store

__all__ = ["cache_stats", "clear_cache", "configure_cache"]


def configure_cache(**changes: int | str | os.PathLike[str] | None) -> None:
    """Change some of this process's cache settings, which start from the `MASKWRIGHT_*` variables.

    A size is a number of bytes, or text such as `"64MB"`.

    - `memory_bytes`: all compiled grammars together; 0 turns that cache off.
    - `state_bytes`: the automaton of one grammar compiled from now on, for one vocabulary.
    - `mask_bytes`: the masks of each vocabulary.
    - `directory`: the disk cache's folder; `None` turns it off.
    - `disk_bytes`: the most that the disk cache holds.
    - `min_free_bytes`: the free space under which it stops writing.
    """
    store = _store()
    store.apply(store.settings.changed(changes))
    if "mask_bytes" in changes:
        for vocabulary in store.vocabularies():
            vocabulary.set_cache_bytes(store.settings.mask_bytes)


def cache_stats() -> dict[str, dict[str, int]]:
    """`bytes`, `limit_bytes`, `hits`, `misses` and `evictions` of `grammars`, `masks` and, if on, `disk`."""
    return _store().stats()


def clear_cache() -> None:
    """Drop the grammars and masks held in memory, and give that memory back to the system.

    Grammars in use keep working, and the disk is left alone.
    """
    store = _store()
    store.memory.clear()
    # Masks lie between the grammars' states, and would keep nearly all of their pages in use.
    for vocabulary in store.vocabularies():
        vocabulary.set_cache_bytes(0)
        vocabulary.set_cache_bytes(store.settings.mask_bytes)
    _core.trim_heap()


def settings() -> CacheSettings:
    return _store().settings


def track_vocabulary(owner: object, vocabulary: _core.Vocabulary) -> None:
    """Have a vocabulary's mask cache counted and resized with the others, for as long as `owner` lives."""
    _store().track(owner, vocabulary)
