"""This process's metrics, which `prometheus_client` exports.

That package is first imported by `render` or `register_with_prometheus`, and counts are kept here until then.
A program that only compiles thus does not pay for the import. And the package reads
`PROMETHEUS_MULTIPROC_DIR` once, when it is imported, so it must not be imported before the host has set that.
"""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, Literal

from maskwright.errors import printable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
MAX_LABEL_VALUES = 32
# How old the figures of `before_scrape` may be when another process answers the scrape.
_REFRESH_SECONDS = 2

_lock = threading.Lock()
_metrics: list[Metric | _CompileTimes] = []
_refreshers: list[Callable[[], None]] = []
_registries: weakref.WeakSet[Any] = weakref.WeakSet()
_is_exporting = False


class Metric:
    """A counter or a gauge with at most one label. Values of the label past the first 32 count as `other`.

    `across_processes` is a gauge's `multiprocess_mode`: how the values of several processes are combined.
    """

    def __init__(
        self,
        name: str,
        kind: Literal["counter", "gauge"],
        help: str,
        label: str = "",
        across_processes: Literal["livesum", "livemax", "livemin"] = "livesum",
    ) -> None:
        self._name, self._kind, self._help, self._label = name, kind, help, label
        self._across_processes = across_processes
        self._values: dict[str, float] = {}
        self.exported: Any = None
        with _lock:
            _metrics.append(self)
            if _is_exporting:
                self.export()

    def add(self, amount: float = 1, label_value: str = "") -> None:
        with _lock:
            series = self._series(label_value)
            self._store(series, self._values.get(series, 0) + amount)

    def set(self, value: float, label_value: str = "") -> None:
        """For a counter, `value` is a running total that is kept elsewhere."""
        with _lock:
            self._store(self._series(label_value), value)

    def export(self) -> None:
        import prometheus_client

        common = (self._name, self._help, [self._label] if self._label else [])
        if self._kind == "counter":
            self.exported = prometheus_client.Counter(*common, registry=None)
        else:
            self.exported = prometheus_client.Gauge(
                *common, registry=None, multiprocess_mode=self._across_processes
            )
        earlier, self._values = self._values, {}
        for series, value in earlier.items():
            self._store(series, value)

    def _series(self, label_value: str) -> str:
        series = printable(label_value[-200:])
        return series if series in self._values or len(self._values) < MAX_LABEL_VALUES else "other"

    def _store(self, series: str, value: float) -> None:
        if self.exported is not None:
            exported = self.exported.labels(series) if self._label else self.exported
            if self._kind == "counter":
                exported.inc(max(value - self._values.get(series, 0), 0))
            else:
                exported.set(value)
        self._values[series] = value


_TICKS_PER_SECOND = 10_000


class _CompileTimes:
    def __init__(self) -> None:
        self._earlier: Counter[int] = Counter()
        """By their number of ticks, which bounds the memory in a process that is never scraped."""
        self.exported: Any = None
        _metrics.append(self)

    def observe(self, seconds: float) -> None:
        with _lock:
            if self.exported is None:
                ticks = int(seconds * _TICKS_PER_SECOND) + 1
                self._earlier[ticks] = self._earlier.get(ticks, 0) + 1
            else:
                self.exported.observe(seconds)

    def export(self) -> None:
        from prometheus_client import Histogram

        self.exported = Histogram(
            "maskwright_compile_seconds",
            "Time to compile a constraint that no cache held.",
            buckets=(0.0001, 0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0),
            registry=None,
        )
        for ticks in self._earlier.elements():
            self.exported.observe(ticks / _TICKS_PER_SECOND)


_COMPILES = _CompileTimes()
_RECOVERIES = Metric("maskwright_recoveries_total", "counter", "Violations recovered from.", label="kind")
_REFUSALS = Metric("maskwright_refusals_total", "counter", "Requests refused.", label="reason")
_PROPOSED = Metric("maskwright_draft_tokens_proposed_total", "counter", "Draft tokens given to the model.")
_ACCEPTED = Metric("maskwright_draft_tokens_accepted_total", "counter", "Draft tokens that the model kept.")


def record_compile(seconds: float) -> None:
    _COMPILES.observe(seconds)


def record_recovery(kind: str) -> None:
    _RECOVERIES.add(1, kind)


def record_refusal(reason: str) -> None:
    _REFUSALS.add(1, reason)


def record_drafts(proposed: int, accepted: int) -> None:
    _PROPOSED.add(proposed)
    _ACCEPTED.add(accepted)


def before_scrape(refresh: Callable[[], None]) -> None:
    """Have `refresh` set its metrics each time that they are read, for figures that are kept elsewhere."""
    _refreshers.append(refresh)


def render() -> bytes:
    """Every metric of this process, as the body of a `/metrics` reply."""
    from prometheus_client import CollectorRegistry, generate_latest

    registry = CollectorRegistry()
    register_with_prometheus(registry)
    return generate_latest(registry)


def register_with_prometheus(registry: Any = None) -> None:
    """Add every metric to a `prometheus_client` registry, by default the global one, unless it has them.

    If `PROMETHEUS_MULTIPROC_DIR` is set, they are from then on written to that folder too.
    """
    from prometheus_client import REGISTRY

    _start_exporting()
    registry = REGISTRY if registry is None else registry
    if registry not in _registries:
        registry.register(_Collector())
        _registries.add(registry)


class _Collector:
    def collect(self) -> Iterator[Any]:
        _refresh()
        for metric in _metrics:
            yield from metric.exported.collect()


def _start_exporting() -> None:
    global _is_exporting
    with _lock:
        if _is_exporting:
            return
        for metric in _metrics:
            metric.export()
        _is_exporting = True
    # With several processes, a scrape reads the folder and calls no collector of ours.
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        _refresh()
        threading.Thread(target=_keep_refreshing, name="maskwright-metrics", daemon=True).start()


def _refresh() -> None:
    for refresh in _refreshers:
        refresh()


def _keep_refreshing() -> None:
    while True:
        time.sleep(_REFRESH_SECONDS)
        _refresh()


def _renew_lock() -> None:
    """The thread that held the lock does not exist in a forked child."""
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_renew_lock)
