"""History and incidents in Redis, for conversations that move between machines.

A conversation has two hashes, `PREFIX:history:ID` and `PREFIX:incidents:ID`, with the fields `format`, `data` (JSON),
`saved` (a time) and `stamp`, which is new with each write. The sorted set `PREFIX:incidents` says which conversations
have incidents, and how recent.
"""

from __future__ import annotations

import json
import logging
import math
import os
import random
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from loopbreak.core import saving
from loopbreak.core.incidents import continued
from loopbreak.stores._base import (
    HISTORY_SECONDS,
    INCIDENT_SECONDS,
    Store,
    StoreUnavailable,
    check_limit,
    escaped,
    history_from,
    is_incident,
    json_from,
    newer_format,
)

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError as error:
    raise ImportError('RedisStore needs redis-py: pip install "redis>=8.2"', name="redis") from error

if TYPE_CHECKING:
    from loopbreak.core.incidents import Incident
    from loopbreak.core.state import History

Value = TypeVar("Value")

FORMAT_VERSION = 1
# Writes only if nobody else has since we read. Unlike a lock, that leaves nothing behind when a worker dies.
_SWAP = f"""
if (redis.call('HGET', KEYS[1], 'stamp') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'format', {FORMAT_VERSION}, 'stamp', ARGV[2], 'saved', ARGV[3], 'data', ARGV[4])
return redis.call('EXPIRE', KEYS[1], ARGV[5])
"""
_CONFLICT_SECONDS = 5.0
_LONGEST_BACKOFF = 0.02
_PROBE_SECONDS = 0.5
_INCIDENTS_PER_CONVERSATION = 200
_NO_ANSWER = (redis.ConnectionError, redis.TimeoutError, OSError)
# The application's own generator may be seeded, and is not ours to draw from.
_jitter = random.SystemRandom().uniform


class RedisStore(Store):
    """`url` and `options` are those of `redis.Redis.from_url`. Make one store and share it among the guards.

    A request waits `timeout` seconds at most. Once one has had no answer, none waits until Redis answers again.
    """

    def __init__(self, url: str, *, prefix: str = "loopbreak", timeout: float = 0.5, **options: Any) -> None:
        if not isinstance(url, str):
            raise TypeError(f"url must be a text such as redis://localhost:6379/0, not {type(url).__name__}")
        if not isinstance(prefix, str) or not prefix:
            raise ValueError(f"prefix must be a text, not {prefix!r}")
        if type(timeout) not in (int, float) or not 0 < timeout < math.inf:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        defaults = {"socket_timeout": timeout, "socket_connect_timeout": timeout, "retry": Retry(NoBackoff(), 0)}
        self._client: Any = redis.Redis.from_url(url, **{**defaults, **options})
        # Connects to nothing, but an unknown option fails here and not at every call.
        pool = self._client.connection_pool
        pool.connection_class(**pool.connection_kwargs)
        self._prefix = escaped(prefix)
        self._probe: threading.Thread | None = None
        self._failing = False
        self._lock = threading.Lock()
        self._last_miss = 0.0

    def incidents(self, conversation: str | None = None, *, limit: int = 100) -> list[Incident]:
        """The latest incidents, newest first: of one conversation, or of all."""
        check_limit(limit)
        with self._reaching(writes=False):
            if conversation is None:
                keys = self._client.zrevrange(self._index, 0, limit)
            else:
                keys = [self._key("incidents", str(conversation))]
            pipeline = self._client.pipeline(transaction=False)
            for key in keys:
                pipeline.hmget(key, "format", "data")
            found = [record for version, data in pipeline.execute() for record in _records(_checked(version, data))]
        return sorted((record for record in found if record["action"]), key=_last, reverse=True)[:limit]

    def _update(self, conversation: str, change: Callable[[History], Value]) -> Value:
        def rewrite(data: bytes | None, saved: float) -> tuple[str, Value]:
            history = history_from(data, data is not None and saved < self._last_miss)
            value = change(history)
            return saving.dumps(history), value

        with self._reaching():
            return self._swap(self._key("history", conversation), rewrite, HISTORY_SECONDS)

    def _record(self, incident: Incident) -> Incident:
        def rewrite(data: bytes | None, saved: float) -> tuple[str, list[Incident]]:
            records = _records(data)
            earlier = next((other for other in records if _is_continued_by(other, incident)), None)
            records = [other for other in records if other is not earlier]
            records.append(continued(earlier, incident) if earlier else incident)
            return json.dumps(records[-_INCIDENTS_PER_CONVERSATION:]), records

        key = self._key("incidents", incident["conversation"])
        with self._reaching():
            records = self._swap(key, rewrite, INCIDENT_SECONDS)
            if incident["action"]:
                pipeline = self._client.pipeline(transaction=False)
                pipeline.zadd(self._index, {key: max(map(_last, records))})
                pipeline.zremrangebyscore(self._index, "-inf", time.time() - INCIDENT_SECONDS)
                pipeline.expire(self._index, INCIDENT_SECONDS)
                pipeline.execute()
        return records[-1]

    def _resolve(self, conversation: str, resolution: str, *, agent: str | None = None) -> int:
        def is_meant(record: Incident) -> bool:
            return record["resolution"] is None and agent in (None, record["agent"] or "")

        def rewrite(data: bytes | None, saved: float) -> tuple[str | None, int]:
            records = _records(data)
            meant = list(filter(is_meant, records))
            for record in meant:
                record["resolution"] = resolution
            kept = [record for record in records if record["action"] or record["resolution"] is None]
            return json.dumps(kept) if meant else None, sum(bool(record["action"]) for record in meant)

        with self._reaching():
            return self._swap(self._key("incidents", conversation), rewrite, INCIDENT_SECONDS)

    @property
    def _index(self) -> str:
        return f"{self._prefix}:incidents"

    def _key(self, kind: str, conversation: str) -> str:
        return f"{self._prefix}:{kind}:{escaped(conversation)}"

    def _swap(self, key: str, rewrite: Callable[[Any, float], tuple[str | None, Value]], seconds: int) -> Value:
        deadline, backoff = time.monotonic() + _CONFLICT_SECONDS, 0.001
        while True:
            version, data, saved, stamp = self._client.hmget(key, "format", "data", "saved", "stamp")
            text, value = rewrite(_checked(version, data), json_from(saved, float))
            fields = (stamp or "", os.urandom(8).hex(), time.time(), text, seconds)
            if text is None or self._client.eval(_SWAP, 1, key, *fields):
                return value
            if time.monotonic() > deadline:
                raise StoreUnavailable("too many workers write to one conversation")
            time.sleep(_jitter(0, backoff))
            backoff = min(2 * backoff, _LONGEST_BACKOFF)

    @contextmanager
    def _reaching(self, writes: bool = True) -> Iterator[None]:
        if self._is_down():
            raise self._failure("it has yet to answer again", writes)
        try:
            yield
        except (redis.RedisError, OSError) as error:
            if isinstance(error, _NO_ANSWER) and not isinstance(error, StoreUnavailable):
                self._start_probing()
            raise self._failure(_cause(error), writes) from None
        if writes and self._failing and not self._is_down():
            self._failing = False
            logging.getLogger("loopbreak").info("the Redis store works again")

    def _failure(self, cause: str, writes: bool) -> StoreUnavailable:
        with self._lock:
            reported, self._failing = self._failing, self._failing or writes
        if writes:
            self._last_miss = time.time()
        return StoreUnavailable(f"the Redis store cannot be used: {cause}", reported)

    def _is_down(self) -> bool:
        # A thread does not survive a fork, so a new worker finds out for itself.
        return self._probe is not None and self._probe.is_alive()

    def _start_probing(self) -> None:
        with self._lock:
            if not self._is_down():
                self._probe = threading.Thread(
                    target=_await_answer, args=(weakref.ref(self),), name="loopbreak-redis", daemon=True
                )
                self._probe.start()

    def _answers(self) -> bool:
        try:
            # A swap that never matches, because a server that holds back writes still answers PING.
            self._client.eval(_SWAP, 1, f"{self._prefix}:probe", "no such stamp")
        except (redis.RedisError, OSError) as error:
            return not isinstance(error, _NO_ANSWER)
        return True


def _await_answer(reference: weakref.ref[RedisStore]) -> None:
    """Ends too when the application has dropped the store."""
    while True:
        time.sleep(_PROBE_SECONDS)
        store = reference()
        if store is None or store._answers():
            return
        del store


def _cause(error: Exception) -> str:
    if isinstance(error, redis.ResponseError):
        # The server may quote what it was sent, a password included.
        return f"{type(error).__name__} ({str(error).partition(',')[0][:100]})"
    return str(error)


def _checked(version: bytes | None, data: Value) -> Value:
    if json_from(version, int) > FORMAT_VERSION:
        raise StoreUnavailable(newer_format(json_from(version, int)))
    return data


def _records(data: bytes | None) -> list[Incident]:
    now = time.time()
    records = filter(is_incident, json_from(data, list))
    return [one for one in records if now - one["last"] <= (INCIDENT_SECONDS if one["action"] else HISTORY_SECONDS)]


def _is_continued_by(earlier: Incident, later: Incident) -> bool:
    same = all((earlier.get(name) or "") == (later.get(name) or "") for name in ("agent", "rule", "label"))
    return same and earlier["resolution"] is None


def _last(record: Incident) -> float:
    return float(record["last"])
