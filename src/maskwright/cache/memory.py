"""A cache bounded in bytes, in which a flood of one-off keys only ever evicts other one-offs.

An entry starts on probation, where the oldest goes first. A second use protects it, even if it was evicted in
between, since evicted keys are remembered for a while. Protected entries take at most four fifths of the
limit. Each use earns one a credit, and one that has none left when room is needed goes back on probation.
"""

from __future__ import annotations

import copy
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from maskwright.errors import GrammarError
from maskwright.limits import Overrun

_MAX_CREDIT = 15
_PROTECTED_SHARE = 0.8
_REMEMBERED_SHARE = 0.04
_BYTES_PER_REMEMBERED_KEY = 160


class Weighable(Protocol):
    def weigh(self) -> int: ...


Value = TypeVar("Value", bound=Weighable)


class _Slot(Generic[Value]):
    __slots__ = ("credit", "value", "weight")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.weight = value.weigh()
        self.credit = 0


class _Flight(Generic[Value]):
    """A build in progress. Its builder holds `running`."""

    __slots__ = ("error", "running", "source", "value")

    def __init__(self, source: object) -> None:
        self.source = source
        self.value: Value | None = None
        self.error: BaseException | None = None
        self.running = threading.Lock()
        self.running.acquire()


class MemoryCache(Generic[Value]):
    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._probation: OrderedDict[str, _Slot[Value]] = OrderedDict()
        self._protected: OrderedDict[str, _Slot[Value]] = OrderedDict()
        self._remembered: OrderedDict[int, None] = OrderedDict()
        self._bytes = self._protected_bytes = 0
        self._hits = self._misses = self._evictions = 0
        self._to_reweigh: deque[str] = deque()
        self.forget_threads()

    def forget_threads(self) -> None:
        """For a forked child, in which the threads that were building or held the lock do not exist."""
        self._lock = threading.Lock()
        self._flights: dict[str, _Flight[Value]] = {}

    def get(self, key: str, build: Callable[[], Value], source: object = None) -> tuple[Value, bool]:
        """The value, and whether it was a hit. Of the threads that miss one key together, one builds it.

        An error may point into the `source` that was built, so only threads with an equal one share it.
        """
        while True:
            with self._lock:
                slot = self._use(key)
                if slot is not None:
                    self._hits += 1
                    return slot.value, True
                theirs = self._flights.get(key)
                if theirs is None:
                    self._misses += 1
                    flight = self._flights[key] = _Flight(source)
                    break
            if (value := self._wait(key, theirs, source)) is not None:
                return value, True
        try:
            flight.value = build()
            return flight.value, False
        except (GrammarError, Overrun) as error:
            flight.error = copy.copy(error)  # Callers add to an error on its way up.
            raise
        finally:
            with self._lock:
                flight.running.release()
                self._flights.pop(key, None)
                if flight.value is not None:
                    self._insert(key, _Slot(flight.value))

    def find(self, key: str) -> Value | None:
        """The value, if there is one. This is a use of it, but neither a hit nor a miss."""
        with self._lock:
            slot = self._use(key)
            return None if slot is None else slot.value

    def put(self, key: str, value: Value) -> None:
        """Add a value that was built elsewhere, in place of any other."""
        with self._lock:
            if key in self._probation or key in self._protected:
                self._remove(key)
            self._insert(key, _Slot(value))

    def reweigh(self, key: str) -> None:
        """Take note that a value may have grown. It never blocks, so a finaliser may call it."""
        self._to_reweigh.append(key)
        if self._lock.acquire(blocking=False):
            try:
                self._settle()
            finally:
                self._lock.release()

    def resize(self, limit: int) -> None:
        with self._lock:
            self._limit = limit
            self._settle()

    def clear(self) -> None:
        with self._lock:
            self._probation.clear()
            self._protected.clear()
            self._remembered.clear()
            self._bytes = self._protected_bytes = 0

    def stats(self) -> dict[str, int]:
        with self._lock:
            self._to_reweigh.extend([*self._probation, *self._protected])
            self._settle()
            return {
                "entries": len(self._probation) + len(self._protected),
                "bytes": self._total_bytes(),
                "limit_bytes": self._limit,
                "hits": self._hits,
                "misses": self._misses,
                "evictions": self._evictions,
            }

    def _wait(self, key: str, flight: _Flight[Value], source: object) -> Value | None:
        with flight.running:
            value = flight.value
        if flight.error is not None and flight.source == source:
            raise copy.copy(flight.error)
        if value is not None:
            with self._lock:
                self._hits += 1
                self._use(key)
        return value

    def _use(self, key: str) -> _Slot[Value] | None:
        slot = self._protected.get(key)
        if slot is not None:
            slot.credit = min(slot.credit + 1, _MAX_CREDIT)
            return slot
        slot = self._probation.get(key)
        if slot is not None:
            self._protect(key)
            self._settle()
        return slot

    def _insert(self, key: str, slot: _Slot[Value]) -> None:
        seen_before = self._remembered.pop(hash(key), False) is None
        room = self._limit * _PROTECTED_SHARE if seen_before else 0
        if slot.weight > max(room, self._limit - self._protected_bytes):
            self._remember(key)  # It would push out all the others on probation, and then itself.
        else:
            self._probation[key] = slot
            self._bytes += slot.weight
            if seen_before:
                self._protect(key)
        self._settle()

    def _protect(self, key: str) -> None:
        if self._probation[key].weight > self._limit * _PROTECTED_SHARE:
            self._probation.move_to_end(key)
            return
        slot = self._protected[key] = self._probation.pop(key)
        self._protected_bytes += slot.weight

    def _remember(self, key: str) -> None:
        self._remembered[hash(key)] = None

    def _total_bytes(self) -> int:
        return self._bytes + len(self._remembered) * _BYTES_PER_REMEMBERED_KEY

    def _settle(self) -> None:
        """Bring the weights up to date, and everything within its limit."""
        while self._to_reweigh:
            self._update_weight(self._to_reweigh.popleft())
        while self._protected_bytes > self._limit * _PROTECTED_SHARE:
            key, slot = self._protected.popitem(last=False)
            if slot.credit:
                slot.credit -= 1
                self._protected[key] = slot
            else:
                self._protected_bytes -= slot.weight
                self._probation[key] = slot
        most_remembered = self._limit * _REMEMBERED_SHARE / _BYTES_PER_REMEMBERED_KEY
        while True:
            while len(self._remembered) > most_remembered:
                self._remembered.popitem(last=False)
            if self._total_bytes() <= self._limit:
                return
            self._evict(next(iter(self._probation)))

    def _evict(self, key: str) -> None:
        self._remove(key)
        self._evictions += 1
        self._remember(key)

    def _remove(self, key: str) -> None:
        slot = self._probation.pop(key, None)
        if slot is None:
            slot = self._protected.pop(key)
            self._protected_bytes -= slot.weight
        self._bytes -= slot.weight

    def _update_weight(self, key: str) -> None:
        slot = self._probation.get(key) or self._protected.get(key)
        if slot is None:
            return
        growth = slot.value.weigh() - slot.weight
        slot.weight += growth
        self._bytes += growth
        if key in self._protected:
            self._protected_bytes += growth
            room = self._limit * _PROTECTED_SHARE
        else:
            room = self._limit - self._protected_bytes
        if slot.weight > room:
            self._evict(key)
