"""One client's quotas in this process.

A request is counted before the app sees it (`hold`), so that a burst cannot exceed the quota. The count is
then confirmed (`spend`), or undone if the app rejects the sender (`release`).
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple

DISTINCT = "distinct_quota"
RATE = "rate_limit"


class ClientLimits(NamedTuple):
    """The limits that apply to one client."""

    max_distinct: int | None
    window_seconds: float
    max_requests: int | None
    rate_window_seconds: float
    report_floor: int


class QuotaRefusal(NamedTuple):
    reason: str
    retry_after: float


class Window:
    """The distinct members that were used in the last `seconds`, oldest first."""

    __slots__ = ("_holds", "_seconds", "_used")

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._used: OrderedDict[str, float] = OrderedDict()
        # For members that only unanswered requests have used: how many such requests there are.
        self._holds: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._used)

    def __contains__(self, member: str) -> bool:
        return member in self._used

    def expire(self, now: float) -> None:
        while self._used and next(iter(self._used.values())) <= now - self._seconds:
            self.drop_oldest()

    def drop_oldest(self) -> None:
        self._holds.pop(self._used.popitem(last=False)[0], None)

    def wait_for(self, members: Collection[str], limit: int, now: float) -> float:
        """Seconds until all the members would fit; 0 if they do now."""
        self.expire(now)
        if len(self._used) + len(members) <= limit:
            return 0
        new = sum(member not in self._used for member in members)
        excess = len(self._used) + new - limit
        if not new or excess <= 0:
            return 0
        for member, used in self._used.items():
            excess -= member not in members
            if not excess:
                return max(used + self._seconds - now, 1e-3)
        return self._seconds

    def hold(self, member: str, now: float) -> None:
        if member not in self._used:
            self._used[member] = now
            self._holds[member] = 1
        elif member in self._holds:
            self._holds[member] += 1

    def keep(self, member: str) -> None:
        self._holds.pop(member, None)

    def use(self, member: str, now: float) -> None:
        self._holds.pop(member, None)
        self._used[member] = now
        self._used.move_to_end(member)

    def release(self, member: str) -> None:
        holds = self._holds.get(member, 0)
        if holds > 1:
            self._holds[member] -= 1
        elif holds:
            del self._holds[member], self._used[member]


class ClientQuota:
    """The constraints and the requests that count against one client."""

    __slots__ = ("_distinct", "_requests", "policy")

    def __init__(self, policy: ClientLimits) -> None:
        self.policy = policy
        self._distinct = Window(policy.window_seconds)
        self._requests = Window(policy.rate_window_seconds)

    def __len__(self) -> int:
        return len(self._distinct) + len(self._requests)

    def check(self, request: str, fingerprints: Collection[str], now: float) -> QuotaRefusal | None:
        max_distinct, max_requests = self.policy.max_distinct, self.policy.max_requests
        return longest_refusal(
            self._distinct.wait_for(fingerprints, max_distinct, now) if max_distinct else 0,
            self._requests.wait_for((request,), max_requests, now) if max_requests else 0,
        )

    def hold(self, request: str, fingerprints: Collection[str], now: float) -> None:
        if self.policy.max_distinct:
            for fingerprint in fingerprints:
                self._distinct.hold(fingerprint, now)
        if self.policy.max_requests:
            self._requests.hold(request, now)

    def spend(self, request: str, fingerprints: Collection[str], now: float) -> None:
        if self.policy.max_distinct:
            for fingerprint in fingerprints:
                self._distinct.use(fingerprint, now)
        self._requests.keep(request)

    def release(self, request: str, fingerprints: Collection[str]) -> None:
        for fingerprint in fingerprints:
            self._distinct.release(fingerprint)
        self._requests.release(request)


def longest_refusal(distinct_wait: float, rate_wait: float) -> QuotaRefusal | None:
    """The refusal with the longer wait, so that a client that obeys `Retry-After` passes both limits."""
    if not distinct_wait and not rate_wait:
        return None
    return (
        QuotaRefusal(DISTINCT, distinct_wait) if distinct_wait >= rate_wait else QuotaRefusal(RATE, rate_wait)
    )
