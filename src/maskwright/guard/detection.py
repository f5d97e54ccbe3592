"""Decides when a flood is worth a report, and whom the report names."""

from __future__ import annotations

import math
from collections.abc import Iterable

from maskwright.guard.clients import Client
from maskwright.guard.reports import Report
from maskwright.guard.settings import GuardSettings


class Detector:
    """Collects the clients that reach `report_floor`, to be reported when the cooldown ends.

    A client that was in the last report causes another only if it still floods after the cooldown. It is
    listed again, though, in a report that another client causes.
    """

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self._held: dict[str, Report] = {}
        self._truncated = False
        self._last_named: frozenset[str] = frozenset()
        self._reported_at = -math.inf
        self.has_news = False
        self.quiet_until = -math.inf

    def note(self, client: Client, now: float) -> None:
        """The client is over its floor, and has just sent a constraint that is new in the window."""
        self.note_name(client.name, len(client.seen), client.over_limit, now)

    def note_name(self, name: str, unique_constraints: int, over_limit: int, now: float) -> None:
        """As `note`, but by name, so that it also works for an address whose requests carry keys."""
        cooldown_end = self._reported_at + self._settings.report_cooldown_seconds
        if not self.has_news and now > cooldown_end + self._settings.window_seconds:
            self._held.clear()
        self.has_news |= now >= cooldown_end or name not in self._last_named
        if name in self._held or len(self._held) < self._settings.max_clients:
            self._hold(name, unique_constraints, over_limit)
        else:
            self._truncated = True

    def take_report(self, clients: Iterable[Client], now: float) -> Report:
        """Report the collected clients and all that are over the floor now, and start the cooldown."""
        for client in clients:
            client.seen.expire(now)
            if client.is_over_floor:
                self._hold(client.name, len(client.seen), client.over_limit)
        settings = self._settings
        report = {
            "host": settings.host,
            "mode": settings.mode,
            "window_seconds": settings.window_seconds,
            "floor": settings.report_floor,
            "clients": sorted(self._held.values(), key=lambda entry: -entry["unique_constraints"]),
            "truncated": self._truncated,
        }
        self._last_named = frozenset(self._held)
        self._held, self._truncated, self.has_news = {}, False, False
        self._reported_at, self.quiet_until = now, now + settings.report_cooldown_seconds
        return report

    def _hold(self, name: str, unique_constraints: int, over_limit: int) -> None:
        entry = self._held.setdefault(name, {"client": name, "unique_constraints": 0})
        entry["unique_constraints"] = max(entry["unique_constraints"], unique_constraints)
        entry["requests_over_limit"] = max(entry.get("requests_over_limit", 0), over_limit)
