"""This process's caches together: memory first, then the disk if there is one, then the compiler."""

from __future__ import annotations

import os
import time
import weakref
from functools import partial
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from maskwright import _core, metrics
from maskwright.cache.config import CacheSettings
from maskwright.cache.loaded import LoadedGrammar
from maskwright.cache.memory import MemoryCache
from maskwright.compiler import saved
from maskwright.compiler.compile import compile_recipe, why_empty
from maskwright.compiler.fingerprint import digest
from maskwright.compiler.identity import compiler_identity
from maskwright.compiler.product import Product
from maskwright.compiler.recipe import Recipe
from maskwright.errors import GrammarError
from maskwright.limits import DEFAULT_LIMITS, Limits, Work

if TYPE_CHECKING:
    from maskwright.cache.disk import DiskCache

_MARK_INTERVAL_SECONDS = 60


class Store:
    def __init__(self, settings: CacheSettings) -> None:
        self.memory: MemoryCache[Any] = MemoryCache(settings.memory_bytes)
        """It holds `LoadedGrammar`s and, in a server, the `Outcome`s of large compiles."""
        self._vocabularies: dict[int, _core.Vocabulary] = {}
        self.apply(settings)

    def apply(self, settings: CacheSettings) -> None:
        self.settings = settings
        self.memory.resize(settings.memory_bytes)
        self.disk = _open_disk(settings)

    def track(self, owner: object, vocabulary: _core.Vocabulary) -> None:
        self._vocabularies[id(owner)] = vocabulary
        weakref.finalize(owner, self._vocabularies.pop, id(owner), None)

    def vocabularies(self) -> list[_core.Vocabulary]:
        """A copy, since another thread may be making one."""
        return list(self._vocabularies.copy().values())

    def compiled(self, recipe: Recipe, fingerprint: str, part_keys: list[str], work: Work) -> LoadedGrammar:
        key = digest(recipe.kind, part_keys, recipe.options) if part_keys else fingerprint
        if work.limits is not DEFAULT_LIMITS and work.limits != DEFAULT_LIMITS:
            key = digest(key, work.limits)
        entry = self._get(key, recipe, work)
        if entry.product.warnings and recipe.front_end.warnings_quote_source:
            # These quote a line of the source, and this entry may be of someone else's formatting.
            entry = self._get(digest(key, recipe.source), recipe, Work(work.limits))
        return entry

    def loaded(self, product: Product, limits: Limits) -> LoadedGrammar:
        """Keyed by the table itself, so that no file can stand in for what others compile."""
        key = digest(
            "saved", sha256(product.node.table).hexdigest(), product.unenforced, product.warnings, limits
        )
        return self.adopted(key, product, limits)

    def adopted(self, key: str, product: Product, limits: Limits) -> LoadedGrammar:
        """The entry for what has been compiled elsewhere. The caller answers for the key."""
        entry: LoadedGrammar = self.memory.get(key, partial(self._restore, key, product, limits))[0]
        return entry

    def release(self, entry: LoadedGrammar) -> None:
        """Tidy up once a caller is done with `entry`. It takes no Python lock, so a finaliser may call it."""
        self.memory.reweigh(entry.key)
        _core.prepare_blocks_at_leisure()

    def stats(self) -> dict[str, dict[str, int]]:
        masks = [vocabulary.stats() for vocabulary in self.vocabularies()]
        stats = {
            "grammars": self.memory.stats(),
            "masks": {
                "bytes": sum(each["cache_bytes"] for each in masks),
                "limit_bytes": self.settings.mask_bytes * len(masks),
                **{name: sum(each[name] for each in masks) for name in ("hits", "misses", "evictions")},
            },
        }
        if disk := self.disk:
            stats["disk"] = {"bytes": disk.recorded_bytes(), "limit_bytes": disk.limit, **disk.counts}
        return stats

    def _get(self, key: str, recipe: Recipe, work: Work) -> LoadedGrammar:
        attempt = recipe, type(work), work.left
        found: tuple[LoadedGrammar, bool] = self.memory.get(
            key, partial(self._build, key, recipe, work), attempt
        )
        entry, hit = found
        if hit and self.disk and time.monotonic() - entry.marked_at > _MARK_INTERVAL_SECONDS:
            entry.marked_at = time.monotonic()
            self.disk.mark_used(_file_name(key))
        return entry

    def _build(self, key: str, recipe: Recipe, work: Work) -> LoadedGrammar:
        disk = None if self.disk is None or recipe.front_end.has_parts else self.disk
        if disk and (entry := self._read(disk, key, work.limits)):
            return entry
        started = time.perf_counter()
        try:
            entry = LoadedGrammar(key, compile_recipe(recipe, work), work.limits, self.settings.state_bytes)
            if entry.program.is_empty:
                raise why_empty(recipe, work.limits)
        except GrammarError:
            metrics.record_compile(time.perf_counter() - started)
            raise
        metrics.record_compile(time.perf_counter() - started)
        if disk:
            name = _file_name(key)
            disk.write(name, saved.pack(entry.product, name=name))
        return entry

    def _read(self, disk: DiskCache, key: str, limits: Limits) -> LoadedGrammar | None:
        name = _file_name(key)
        data = disk.read(name)
        try:
            found = saved.unpack(data) if data else None
            if found and found.product and found.header.get("name") == name:
                entry = self._restore(key, found.product, limits)
                disk.mark_used(name)
                disk.counts["hits"] += 1
                return entry
        except GrammarError:
            pass
        disk.counts["misses"] += 1
        return None

    def _restore(self, key: str, product: Product, limits: Limits) -> LoadedGrammar:
        entry = LoadedGrammar(key, product, limits, self.settings.state_bytes)
        if entry.program.is_empty:
            raise saved.damaged("it matches no text")
        return entry


def _open_disk(settings: CacheSettings) -> DiskCache | None:
    if settings.directory is None:
        return None
    from maskwright.cache.disk import DiskCache

    return DiskCache(settings.directory, settings.disk_bytes, settings.min_free_bytes)


def _file_name(key: str) -> str:
    """Another build of the package may compile the same source differently, so it gets other entries."""
    return digest(key, compiler_identity())


_made: dict[None, Store] = {}


def store() -> Store:
    """Made on first use, so that a bad variable fails a call and not the import."""
    return _made.get(None) or _made.setdefault(None, Store(CacheSettings.from_environment()))


def _after_fork() -> None:
    if _made:
        store().memory.forget_threads()


def _cache_metric(name: str, help: str) -> metrics.Metric:
    kind: Any = "counter" if name.endswith("_total") else "gauge"
    return metrics.Metric(f"maskwright_cache_{name}", kind, help, label="cache")


_METRICS = {
    "bytes": _cache_metric("bytes", "Bytes held, native memory included."),
    "limit_bytes": _cache_metric("limit_bytes", "The most bytes that may be held."),
    "hits": _cache_metric("hits_total", "Look-ups that found an entry."),
    "misses": _cache_metric("misses_total", "Look-ups that found none."),
    "evictions": _cache_metric("evictions_total", "Entries dropped to make room."),
}
_DISK_ERRORS = metrics.Metric(
    "maskwright_disk_cache_errors_total", "counter", "Entries not saved, as the disk was full or read-only."
)


def _refresh_metrics() -> None:
    stats = store().stats()
    for cache_name, figures in stats.items():
        for name, metric in _METRICS.items():
            metric.set(figures[name], cache_name)
    _DISK_ERRORS.set(stats.get("disk", {}).get("errors", 0))


metrics.before_scrape(_refresh_metrics)
os.register_at_fork(after_in_child=_after_fork)
