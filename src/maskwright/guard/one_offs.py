"""Detects an address that makes up a new API key for each request, so that no single key reaches the floor.

Many honest tenants can share an address too, but they reuse their keys. So a key's constraints count for its
address only until that key is used a second time.
"""

from __future__ import annotations

from collections import Counter, OrderedDict
from typing import NamedTuple

from maskwright.guard.settings import GuardSettings

# If the app may be checking keys, the new keys could be real tenants. The address is then reported only after
# it has been over the floor for this long, or when it passes this multiple of the floor.
GRACE_SECONDS = 60
FLOORS_WITHOUT_GRACE = 4


class _FirstUse(NamedTuple):
    address: str
    fingerprints: frozenset[str]
    time: float


class OneOffKeys:
    """The keys that were used just once in the window: the latest `max_clients` of them."""

    def __init__(self, settings: GuardSettings) -> None:
        self.app_checks_keys = settings.app_checks_keys
        self._settings = settings
        self._first_uses: OrderedDict[str, _FirstUse] = OrderedDict()
        self._constraints: dict[str, Counter[str]] = {}
        self._over_floor_since: dict[str, float] = {}

    def add(self, key: str, address: str, fingerprints: frozenset[str], floor: int, now: float) -> int:
        """Note a key's first request. Returns its address's number of constraints if it floods, else 0."""
        self.forget(key)
        while self._first_uses:
            oldest, use = next(iter(self._first_uses.items()))
            is_full = len(self._first_uses) >= self._settings.max_clients
            if not is_full and use.time > now - self._settings.window_seconds:
                break
            self.forget(oldest)
        self._first_uses[key] = _FirstUse(address, fingerprints, now)
        counts = self._constraints.setdefault(address, Counter())
        before = len(counts)
        counts.update(fingerprints)
        if len(counts) <= floor:
            # The grace period starts when the count reaches the floor.
            self._over_floor_since[address] = now
        if len(counts) < floor or len(counts) == before:
            return 0
        is_past_doubt = (
            self.app_checks_keys is False
            or len(counts) > FLOORS_WITHOUT_GRACE * floor
            or now - self._over_floor_since.setdefault(address, now) >= GRACE_SECONDS
        )
        return len(counts) if is_past_doubt else 0

    def forget(self, key: str) -> None:
        """Stop counting a key, because it was used again or its one use has expired."""
        if (use := self._first_uses.pop(key, None)) is None:
            return
        counts = self._constraints[use.address]
        for fingerprint in use.fingerprints:
            counts[fingerprint] -= 1
            if not counts[fingerprint]:
                del counts[fingerprint]
        if not counts:
            del self._constraints[use.address]
            self._over_floor_since.pop(use.address, None)
