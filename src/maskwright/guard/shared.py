"""Quotas that replicas share through Redis.

Rate-limiting libraries count requests. The guard counts distinct constraints and must be able to undo a
count, so it uses one Lua script over sorted sets. The script has the same steps as `quota.ClientQuota`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Collection
from typing import Any

from maskwright.guard import instruments
from maskwright.guard.quota import ClientLimits, QuotaRefusal, longest_refusal
from maskwright.guard.reports import log
from maskwright.guard.settings import GuardSettings, SettingsError

RETRY_SECONDS = 5.0
_MAX_CONNECTIONS = 16
_WAIT_SLICES = 20

# Times are milliseconds by Redis's clock, so that the replicas' clocks need not agree. A limit of 0 is off.
_SCRIPT = """
local distinct, holds, requests = KEYS[1], KEYS[2], KEYS[3]
local step, request = ARGV[1], ARGV[2]
local max_distinct, window = tonumber(ARGV[3]), tonumber(ARGV[4])
local max_requests, rate_window = tonumber(ARGV[5]), tonumber(ARGV[6])
local members = max_distinct > 0 and {unpack(ARGV, 7)} or {}
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function wait_for(key, wanted, limit, span)
  if limit == 0 then return 0 end
  local new, own = 0, {}
  for _, member in ipairs(wanted) do
    own[member] = true
    if not redis.call('ZSCORE', key, member) then new = new + 1 end
  end
  local excess = redis.call('ZCARD', key) + new - limit
  if new == 0 or excess <= 0 then return 0 end
  local oldest = redis.call('ZRANGE', key, 0, excess + #wanted, 'WITHSCORES')
  for i = 1, #oldest, 2 do
    if not own[oldest[i]] then excess = excess - 1 end
    if excess == 0 then return math.max(oldest[i + 1] + span - now, 1) end
  end
  return span
end

if step == 'release' then
  for _, member in ipairs(members) do
    if redis.call('HEXISTS', holds, member) == 1 and redis.call('HINCRBY', holds, member, -1) <= 0 then
      redis.call('HDEL', holds, member)
      redis.call('ZREM', distinct, member)
    end
  end
  redis.call('ZREM', requests, request)
  return {0, 0}
elseif step == 'spend' then
  for _, member in ipairs(members) do
    redis.call('HDEL', holds, member)
    redis.call('ZADD', distinct, now, member)
  end
else
  for _, member in ipairs(redis.call('ZRANGEBYSCORE', distinct, '-inf', now - window)) do
    redis.call('HDEL', holds, member)
  end
  redis.call('ZREMRANGEBYSCORE', distinct, '-inf', now - window)
  redis.call('ZREMRANGEBYSCORE', requests, '-inf', now - rate_window)
  local waits = {
    wait_for(distinct, members, max_distinct, window),
    wait_for(requests, {request}, max_requests, rate_window),
  }
  if waits[1] > 0 or waits[2] > 0 then return waits end
  for _, member in ipairs(members) do
    if redis.call('ZADD', distinct, 'NX', now, member) == 1 or redis.call('HEXISTS', holds, member) == 1 then
      redis.call('HINCRBY', holds, member, 1)
    end
  end
  if max_requests > 0 then
    redis.call('ZADD', requests, now, request)
    redis.call('PEXPIRE', requests, rate_window)
  end
end
redis.call('PEXPIRE', distinct, window)
redis.call('PEXPIRE', holds, window)
return {0, 0}
"""


class Unavailable(Exception):
    """Redis did not answer, so the caller uses local counts."""


class SharedQuotas:
    """Each call has a time-out. After a failure, calls raise `Unavailable` at once for `RETRY_SECONDS`."""

    def __init__(self, url: str, settings: GuardSettings, clock: Callable[[], float]) -> None:
        try:
            import redis.asyncio
        except ImportError:
            raise SettingsError("`redis_url` needs a Redis client: pip install 'maskwright[redis]'") from None
        self._library = redis.asyncio
        self._url = url
        self._settings = settings
        self._clock = clock
        self._retry_at: float | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        try:
            self._connect()
            self._redis.connection_pool.make_connection()
        except (ValueError, TypeError):
            # The library's message could quote a password.
            raise SettingsError("the guard's setting `redis_url` has a bad port or option") from None
        instruments.redis_fallback.set(0)

    async def hold(
        self, client: str, policy: ClientLimits, request: str, fingerprints: Collection[str]
    ) -> QuotaRefusal | None:
        """Count a request if it is within the limits."""
        distinct_wait, rate_wait = await self._run("hold", client, policy, request, fingerprints)
        return longest_refusal(distinct_wait / 1000, rate_wait / 1000)

    async def settle(
        self, client: str, policy: ClientLimits, request: str, fingerprints: Collection[str], *, spend: bool
    ) -> None:
        """Confirm or undo what `hold` counted."""
        await self._run("spend" if spend else "release", client, policy, request, fingerprints)

    async def claim_report(self) -> float:
        """Start this host's cooldown and return 0, or return the seconds left of another process's."""
        key = f"{self._settings.redis_prefix}:report:{self._settings.host}"

        async def claim() -> float:
            if await self._redis.set(
                key, 1, nx=True, px=_milliseconds(self._settings.report_cooldown_seconds)
            ):
                return 0
            return max(int(await self._redis.pttl(key)), 1) / 1000

        wait: float = await self._call(claim)
        return wait

    async def close(self) -> None:
        if self._loop is asyncio.get_running_loop():
            await self._redis.connection_pool.disconnect()

    def _connect(self) -> None:
        self._turns = asyncio.Semaphore(_MAX_CONNECTIONS)
        self._redis: Any = self._library.Redis(
            connection_pool=self._library.ConnectionPool.from_url(self._url)
        )
        self._script = self._redis.register_script(_SCRIPT)

    async def _run(
        self, step: str, client: str, policy: ClientLimits, request: str, fingerprints: Collection[str]
    ) -> Any:
        keys = [
            f"{self._settings.redis_prefix}:{{{client}}}:{part}" for part in ("distinct", "holds", "requests")
        ]
        limits = (
            *(policy.max_distinct or 0, _milliseconds(policy.window_seconds)),
            *(policy.max_requests or 0, _milliseconds(policy.rate_window_seconds)),
        )
        return await self._call(lambda: self._script(keys, [step, request, *limits, *fingerprints]))

    async def _call(self, command: Callable[[], Awaitable[Any]]) -> Any:
        loop = asyncio.get_running_loop()
        if self._loop is not loop:
            # Connections belong to the loop that opened them.
            self._loop = loop
            self._connect()
        # The time-out excludes the wait for a connection. Otherwise a burst of requests would look like an
        # outage, and the client would get a separate quota in each process.
        async with self._turns:
            return await self._attempt(command)

    async def _attempt(self, command: Callable[[], Awaitable[Any]]) -> Any:
        if self._retry_at is not None:
            if self._clock() < self._retry_at:
                raise Unavailable
            # One request tries again; the others do not wait with it.
            self._retry_at = self._clock() + RETRY_SECONDS
        try:
            answer = await _within(self._settings.redis_timeout_seconds, command())
        except (self._library.RedisError, OSError) as error:
            if self._retry_at is None:
                log.warning("Redis is unavailable (%s); falling back to local counts", type(error).__name__)
                instruments.redis_fallback.set(1)
            self._retry_at = self._clock() + RETRY_SECONDS
            raise Unavailable from error
        if self._retry_at is not None:
            self._retry_at = None
            log.warning("Redis is back; quotas are shared again")
            instruments.redis_fallback.set(0)
        return answer


async def _within(seconds: float, command: Awaitable[Any]) -> Any:
    """A time-out counted in short slices, so that a stall of our own event loop is not blamed on Redis."""
    task = asyncio.ensure_future(command)
    try:
        for _ in range(_WAIT_SLICES):
            await asyncio.wait([task], timeout=seconds / _WAIT_SLICES)
            if task.done():
                return task.result()
        raise TimeoutError
    finally:
        task.cancel()


def _milliseconds(seconds: float) -> int:
    return max(round(seconds * 1000), 1)
