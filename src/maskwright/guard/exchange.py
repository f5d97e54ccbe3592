"""Follows one request through the app: counts its constraints, and passes on or replaces the response."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from maskwright.guard import instruments
from maskwright.guard.bodies import Findings, Message, Send
from maskwright.guard.keys import key_of_compiled
from maskwright.guard.ledger import Ledger, Reservation
from maskwright.guard.refusals import explain, refuse_for_now
from maskwright.request import compile_queue
from maskwright.request.compiles import OverQuota
from maskwright.request.constraint import Constraint
from maskwright.request.turns import Sender

# A request with one of these statuses does not count against a quota. The first ones need no valid key:
# authentication errors, and the router's errors and redirects. The last two come from a busy app, which has
# compiled nothing.
_TURNED_AWAY = frozenset({401, 403, 404, 405, 407, *range(300, 400), 429, 503})


class Exchange:
    """`identify` gives `None` for a client that is exempt."""

    def __init__(
        self, ledger: Ledger, identify: Callable[[], Sender | None], send: Send, *, enforces: bool
    ) -> None:
        self.has_large_body = False
        self._ledger = ledger
        self._identify = identify
        self._send = send
        self._enforces = enforces
        self._reservation: Reservation | None = None
        self._is_unreadable = False
        self._is_settled = False
        self._compiled: set[str] = set()
        self._refused: Reservation | None = None
        self._is_answered_by_guard = False

    async def count_body(self, findings: Findings) -> bool:
        """Count the body's constraints. Returns `False` if it has refused the request with a 429."""
        if not findings.fingerprints or (sender := self._identify()) is None:
            return True
        reservation = await self._ledger.open(sender, findings.fingerprints)
        if reservation.refusal and self._enforces:
            await self._ledger.refuse(reservation)
            await refuse_for_now(self._send, reservation.refusal, reservation.client.quota.policy)
            return False
        self._reservation, self._is_unreadable = reservation, findings.is_unreadable
        return True

    async def count_compile(self, constraints: Sequence[Constraint]) -> None:
        """Count a constraint that the host is about to compile, unless it was counted with the body."""
        if (sender := self._identify()) is None:
            return
        key = await compile_queue.read(partial(key_of_compiled, constraints), is_large=self.has_large_body)
        if key in self._compiled or (self._reservation and self._ledger.pays_for(self._reservation, key)):
            return
        reservation = await self._ledger.open(sender, frozenset([key]), beside=self._reservation)
        if reservation.refusal and self._enforces:
            await self._ledger.refuse(reservation)
            self._refused = reservation
            raise OverQuota(explain(reservation.refusal, reservation.client.quota.policy))
        self._compiled.add(key)
        # A request that reaches a compile has passed authentication, so it counts whatever its status.
        await self._ledger.spend(reservation, served=False)

    async def send(self, message: Message) -> None:
        """Pass on the app's response. If the guard refused a compile, send a 429 in its place."""
        if message["type"] == "http.response.start":
            refused = self._refused
            if refused and refused.refusal:
                self._is_answered_by_guard = True
                await self.settle(429)
                await refuse_for_now(self._send, refused.refusal, refused.client.quota.policy)
            await self.settle(message["status"])
        if not self._is_answered_by_guard:
            await self._send(message)

    async def settle(self, status: int) -> None:
        """Confirm or undo the body's count, by the response's status. Only the first call has an effect."""
        if self._reservation is None or self._is_settled:
            return
        self._is_settled = True
        served = 200 <= status < 300
        if status in _TURNED_AWAY or (self._is_unreadable and not served):
            return await self._ledger.release(self._reservation)
        if self._is_unreadable:
            instruments.unreadable.add()
        await self._ledger.spend(self._reservation, served=served)
