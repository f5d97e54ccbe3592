"""Accounts for each structured request, from its arrival to the app's answer."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import secrets
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from maskwright.guard import instruments
from maskwright.guard.clients import Client, ClientMemory
from maskwright.guard.detection import Detector
from maskwright.guard.one_offs import OneOffKeys
from maskwright.guard.quota import DISTINCT, RATE, QuotaRefusal
from maskwright.guard.reports import FLOOD, Reporter
from maskwright.guard.settings import GuardSettings
from maskwright.guard.shared import SharedQuotas, Unavailable
from maskwright.request.turns import Sender


@dataclass(slots=True)
class Reservation:
    """One request that the app has not answered yet."""

    client: Client
    address: str
    request: str
    fingerprints: frozenset[str]
    refusal: QuotaRefusal | None = None
    """Set in both modes. A refused request uses no quota, so `report` counts what `enforce` would refuse."""
    is_shared: bool = False
    is_addition: bool = False
    """It adds a constraint to a request that has a reservation already."""


class Ledger:
    """Redis decides on quotas while it answers. Local counts are always kept too, in case it fails."""

    def __init__(self, settings: GuardSettings, reporter: Reporter, clock: Callable[[], float]) -> None:
        self._settings = settings
        self._reporter = reporter
        self._clock = clock
        self._memory = ClientMemory(settings)
        self._detector = Detector(settings)
        self.one_offs = OneOffKeys(settings)
        # Maps a client and the constraints in a body to the key of the first compile that they caused.
        self._paid_compiles: OrderedDict[tuple[str, frozenset[str]], str] = OrderedDict()
        self._shared = SharedQuotas(settings.redis_url, settings, clock) if settings.redis_url else None
        self._replica = secrets.token_hex(8)
        self._serial = itertools.count()
        self._alarm: asyncio.Task[None] | None = None
        for reason in (DISTINCT, RATE):
            instruments.over_limit.add(0, reason)

    async def open(
        self, sender: Sender, fingerprints: frozenset[str], *, beside: Reservation | None = None
    ) -> Reservation:
        """Count a request provisionally. One of `spend`, `release` and `refuse` must follow."""
        name = sender.client
        request = beside.request if beside else f"{self._replica}{next(self._serial)}"
        refusal, is_shared = None, False
        if self._shared:
            with contextlib.suppress(Unavailable):
                refusal = await self._shared.hold(name, self._memory.policy_of(name), request, fingerprints)
                is_shared = True
        client, now = self._memory.open(name), self._clock()
        local_refusal = client.quota.check(request, fingerprints, now)
        refusal = refusal if is_shared else local_refusal
        reservation = Reservation(
            client, sender.address, request, fingerprints, refusal, is_shared, beside is not None
        )
        if reservation.refusal is None:
            client.quota.hold(request, fingerprints, now)
        return reservation

    def pays_for(self, reservation: Reservation, compiled: str) -> bool:
        """Whether this compile was already counted, as the constraints in the reservation's body.

        A host builds the constraint that it compiles from those in the body, so their keys differ. The first
        such compile is therefore free. If the same constraints later lead to a different compile, a field
        that the guard does not read has changed, and that compile counts separately.
        """
        body = (reservation.client.name, reservation.fingerprints)
        self._paid_compiles[body] = first = self._paid_compiles.pop(body, compiled)
        if len(self._paid_compiles) > self._settings.max_clients:
            self._paid_compiles.popitem(last=False)
        return first == compiled

    async def spend(self, reservation: Reservation, *, served: bool) -> None:
        """Confirm the count: the app accepted the sender, and may have compiled the constraints."""
        if reservation.refusal is None:
            reservation.client.quota.spend(reservation.request, reservation.fingerprints, self._clock())
        self._observe(reservation, remember=True, served=served)
        await self._share(reservation, spend=True)
        await self.report_if_due()

    async def release(self, reservation: Reservation) -> None:
        """Undo the count: the app rejected the request before it compiled anything."""
        if reservation.refusal is None:
            reservation.client.quota.release(reservation.request, reservation.fingerprints)
        self._memory.close(reservation.client)
        await self._share(reservation, spend=False)

    async def refuse(self, reservation: Reservation) -> None:
        """Record the guard's 429. A new client is not stored, as the app may not have checked its key."""
        if reservation.is_addition:
            # The request's first reservation will be released uncounted, so count the request here.
            instruments.requests.add()
        self._observe(reservation, remember=reservation.client in self._memory, served=False)
        await self.report_if_due()

    async def report_if_due(self) -> None:
        detector = self._detector
        if not detector.has_news:
            return
        if self._shared and self._clock() >= detector.quiet_until:
            with contextlib.suppress(Unavailable):
                # Two requests in this process may claim the report at once, and the loser's reply may come
                # first and set `quiet_until`. The winner's wait is 0, and must overwrite that so that the
                # report is made. So this is an assignment, and not a maximum.
                wait = await self._shared.claim_report()
                detector.quiet_until = self._clock() + wait
            if not detector.has_news:
                return
        now = self._clock()
        if now >= detector.quiet_until:
            self._reporter.deliver(FLOOD, detector.take_report(self._memory, now))
        elif self._alarm is None or self._alarm.done():
            self._alarm = asyncio.create_task(self._report_after_cooldown())

    async def close(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        if self._shared:
            await self._shared.close()

    async def _report_after_cooldown(self) -> None:
        """A flood that ends within a cooldown is reported even if no request ever follows."""
        while self._detector.has_news:
            await asyncio.sleep(max(self._detector.quiet_until - self._clock(), 0))
            await self.report_if_due()

    def _observe(self, reservation: Reservation, *, remember: bool, served: bool) -> None:
        client, now = reservation.client, self._clock()
        sent_new = client.see(reservation.fingerprints, now, self._memory.most_counted)
        client.over_limit += reservation.refusal is not None
        self._memory.close(client)
        if not reservation.is_addition:
            instruments.requests.add()
        if reservation.refusal:
            instruments.over_limit.add(1, reservation.refusal.reason)
        if not remember:
            return
        if not reservation.is_addition:
            self._watch_address(reservation, now)
        if evicted := self._memory.remember(client, now, served=served):
            instruments.evictions.add(evicted)
        instruments.clients.set(len(self._memory))
        if sent_new and client.is_over_floor:
            self._detector.note(client, now)

    def _watch_address(self, reservation: Reservation, now: float) -> None:
        key, address = reservation.client.name, reservation.address
        if key == address or self.one_offs.app_checks_keys or address in self._settings.exempt:
            return
        if reservation.client in self._memory:
            self.one_offs.forget(key)
            return
        floor = self._memory.policy_of(address).report_floor
        if unique := self.one_offs.add(key, address, reservation.fingerprints, floor, now):
            self._detector.note_name(address, unique, 0, now)

    async def _share(self, reservation: Reservation, *, spend: bool) -> None:
        if self._shared and reservation.is_shared and reservation.refusal is None:
            client = reservation.client
            with contextlib.suppress(Unavailable):
                await self._shared.settle(
                    client.name,
                    client.quota.policy,
                    reservation.request,
                    reservation.fingerprints,
                    spend=spend,
                )
