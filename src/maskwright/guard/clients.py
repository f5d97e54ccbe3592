"""The guard's bounded memory of its clients."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Iterator

from maskwright.guard.quota import ClientLimits, ClientQuota, Window
from maskwright.guard.settings import GuardSettings

# The most constraints that are kept for one client's report, so that one flood cannot fill the memory.
# A higher `report_floor` overrides it.
MAX_COUNTED = 10_000


class Client:
    """What is known of one client."""

    __slots__ = ("entries", "in_flight", "last_seen", "name", "over_limit", "quota", "seen")

    def __init__(self, name: str, policy: ClientLimits) -> None:
        self.name = name
        self.quota = ClientQuota(policy)
        # Unlike the quota, this includes refused constraints, so a flood is still reported when enforcing.
        self.seen = Window(policy.window_seconds)
        self.over_limit = 0
        self.in_flight = 0
        self.last_seen = 0.0
        self.entries = 0

    def see(self, fingerprints: Collection[str], now: float, most: int) -> bool:
        """Note the constraints of a request, and tell whether any is new in the window."""
        self.seen.expire(now)
        before = len(self.seen)
        for fingerprint in fingerprints:
            self.seen.use(fingerprint, now)
        grew = len(self.seen) > before
        while len(self.seen) > max(most, self.quota.policy.report_floor):
            self.seen.drop_oldest()
        return grew

    @property
    def is_over_floor(self) -> bool:
        return len(self.seen) >= self.quota.policy.report_floor


class ClientMemory:
    """Clients by name. When it is full, the least recently seen client is evicted.

    Anyone can make up an API key, and made-up keys must not evict real clients. So a client that fails
    authentication is kept only while its requests are open, and clients that have never had a 2xx response
    are evicted before any that have.
    """

    def __init__(self, settings: GuardSettings) -> None:
        self._settings = settings
        self._policy = ClientLimits(*(getattr(settings, name) for name in ClientLimits._fields))
        self._own_policies = {name: self._policy._replace(**own) for name, own in settings.clients.items()}
        self._lifetime = max(settings.window_seconds, settings.rate_window_seconds)
        self._served: OrderedDict[str, Client] = OrderedDict()
        self._unserved: OrderedDict[str, Client] = OrderedDict()
        self._in_flight: dict[str, Client] = {}
        self.most_counted = min(MAX_COUNTED, settings.max_entries // 10)
        self.entries = 0

    def __len__(self) -> int:
        return len(self._served) + len(self._unserved)

    def __iter__(self) -> Iterator[Client]:
        yield from self._served.values()
        yield from self._unserved.values()

    def __contains__(self, client: Client) -> bool:
        return client.name in self._served or client.name in self._unserved

    def policy_of(self, name: str) -> ClientLimits:
        return self._own_policies.get(name, self._policy)

    def open(self, name: str) -> Client:
        """The client of a new request. Call `close` when the request ends."""
        client = self._served.get(name) or self._unserved.get(name) or self._in_flight.get(name)
        if client is None:
            client = Client(name, self.policy_of(name))
        client.in_flight += 1
        self._in_flight[name] = client
        return client

    def close(self, client: Client) -> None:
        client.in_flight -= 1
        if not client.in_flight:
            del self._in_flight[client.name]

    def remember(self, client: Client, now: float, *, served: bool) -> int:
        """Store the client. Returns how many clients were evicted to make room."""
        tier = self._served if served or client.name in self._served else self._unserved
        self._forget(client)
        tier[client.name] = client
        client.last_seen = now
        client.entries = len(client.quota) + len(client.seen)
        self.entries += client.entries
        return self._make_room(client, now)

    def _forget(self, client: Client) -> None:
        if self._served.pop(client.name, None) or self._unserved.pop(client.name, None):
            self.entries -= client.entries

    def _make_room(self, newest: Client, now: float) -> int:
        for tier in (self._unserved, self._served):
            while tier and (oldest := next(iter(tier.values()))).last_seen <= now - self._lifetime:
                self._forget(oldest)
        evicted = 0
        while len(self) > self._settings.max_clients or self.entries > self._settings.max_entries:
            oldest = next(iter((self._unserved or self._served).values()))
            # Evicting the only client would reset its quota. Its own limits already bound its size.
            if oldest is newest and len(self) == 1:
                break
            self._forget(oldest)
            evicted += 1
        return evicted
