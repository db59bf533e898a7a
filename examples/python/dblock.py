"""Leases and once-per-tick runs on PyMySQL."""

from __future__ import annotations

import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import (AbstractContextManager, closing, contextmanager,
                        suppress)
from typing import Any

import pymysql
from pymysql.cursors import DictCursor

log = logging.getLogger(__name__)
Row = dict[str, Any]


class Refused(Exception):
    """The lock was not granted. The message is the status, such as "held"."""


class LeaseLost(Exception):
    """Somebody else may have the lock."""


class Cancelled(Exception):
    """Somebody has asked for the run to stop. The lock is still held."""


class Lock:
    """A named lock. `connect` opens a new connection, with a read_timeout."""

    def __init__(self, connect: Callable[[], pymysql.Connection[Any]],
                 target_type: str, target_id: str, ttl_ms: int = 30_000):
        self._connect = connect
        self._name = (target_type.encode(), target_id.encode())
        self.ttl_ms = ttl_ms

    def hold(self, min_hold_ms: int = 0) -> AbstractContextManager[Lease]:
        """Hold the lock for a `with` block, or raise Refused.

        Begin and commit your transaction inside the block. Others are kept
        out for at least `min_hold_ms`.
        """
        return self._keep(min_hold_ms, lambda request: self.call(
            "proc_dm_acquire", self.ttl_ms, _owner(), request))

    def run_tick(self, tick_ms: int, work: Callable[[Lease], None],
                 max_attempts: int = 1) -> bool:
        """Run `work` for a tick. Return False if the tick was refused."""
        def claim(request: str) -> Row:
            return self.call("proc_dm_begin_run", tick_ms, self.ttl_ms,
                             _owner(), request, max_attempts)

        while True:
            lease = None
            try:
                with self._keep(0, claim) as lease:
                    work(lease)
            except Refused:
                if lease:  # it came from the work
                    raise
                return False
            # An unfinished earlier tick is granted first.
            if lease.tick_ms == tick_ms:
                return True

    @contextmanager
    def _keep(self, min_hold_ms: int,
              claim: Callable[[str], Row]) -> Iterator[Lease]:
        lease = self._take(min_hold_ms, claim)
        stop = threading.Event()
        try:
            threading.Thread(target=lease.renew_until, args=[stop],
                             daemon=True).start()
            yield lease
            if lease.finishing and lease.renew():
                raise RuntimeError("finish was not committed")
        except BaseException as error:
            detail = f"{type(error).__name__}: {error}"[:1024]
            try:
                self._end(lease, "failed", detail.encode(errors="replace"))
            except pymysql.MySQLError:
                log.exception("the lease is left to expire")
            raise
        else:
            if not lease.finishing and self._succeed(lease) == "lost":
                raise LeaseLost("the lease was lost before the work ended")
        finally:
            stop.set()

    def _check_schema(self) -> None:
        try:  # a current schema rejects the None, and changes nothing
            self.call("proc_dm_hand_back", None)
        except pymysql.MySQLError as error:
            if error.args[:1] == (1305,):
                raise RuntimeError('the schema is missing or too old: '
                                   'run "dblock migrate up"') from error

    def _take(self, min_hold_ms: int, claim: Callable[[str], Row]) -> Lease:
        self._check_schema()
        request, sent = uuid.uuid4().hex, time.monotonic()
        try:
            row = claim(request)
            if row["status"] == "acquired":
                return Lease(self, row, sent, min_hold_ms)
        except BaseException:
            # The server may have made the grant, or may yet make it.
            with suppress(pymysql.MySQLError):
                self.call("proc_dm_hand_back", request)
            raise
        if row.get("tick_outcome") not in (None, "succeeded"):
            raise RuntimeError("a later tick has begun, and the history "
                               "shows no success for this one")
        raise Refused(row["status"])

    def _succeed(self, lease: Lease) -> str:
        # Unless the success is recorded, the tick may run again.
        give_up = time.monotonic() + 60
        while time.monotonic() < give_up:
            with suppress(pymysql.MySQLError):
                return self._end(lease, "succeeded")
            time.sleep(0.2)
        return self._end(lease, "succeeded")

    def _end(self, lease: Lease, outcome: str,
             detail: bytes | None = None) -> str:
        try:
            return str(self.call(*lease.ending(outcome, detail))["status"])
        except (KeyboardInterrupt, SystemExit):  # perhaps before it was sent
            self.call(*lease.ending(outcome, detail))
            raise

    def call(self, procedure: str, *args: object) -> Row:
        """Call a procedure on its own connection, outside any transaction."""
        # A call that failed may have taken effect, and is safe to repeat.
        for _ in range(2):
            try:
                with closing(self._connect()) as connection:
                    return self.call_on(connection, procedure, *args)
            except pymysql.MySQLError as error:
                if error.args and error.args[0] in range(31001, 31006):
                    raise
                time.sleep(0.2)
        with closing(self._connect()) as connection:
            return self.call_on(connection, procedure, *args)

    def call_on(self, connection: pymysql.Connection[Any], procedure: str,
                *args: object) -> Row:
        """Call a procedure once, with this lock's name before `args`."""
        # As bytes, a text is the same in any connection's character set.
        args = self._name + args
        marks = ["UNHEX(%s)" if isinstance(a, bytes) else "%s" for a in args]
        values = [a.hex() if isinstance(a, bytes) else a for a in args]
        with connection.cursor(DictCursor) as cursor:
            cursor.execute(f"CALL {procedure}({', '.join(marks)})", values)
            return cursor.fetchone() or {}


class Lease:
    """One grant. `tick_ms` is the tick to run, or None in a plain hold."""

    def __init__(self, lock: Lock, row: Row, sent: float, min_hold_ms: int):
        self.token: int = row["token"]
        self.tick_ms: int | None = row.get("tick_ms")
        self.finishing = False
        self._lock = lock
        self._min_hold_ms = min_hold_ms
        self._cancelled_by: str | None = None
        self._count_from(sent, row)
        if self.left() <= 0:  # the grant was slow to arrive
            self.renew()
        self.check()

    def left(self) -> float:
        """The seconds for which the lock is sure to be ours."""
        return self._deadline - time.monotonic()

    def check(self) -> None:
        """Call between steps. Raises LeaseLost or Cancelled to stop them."""
        if self.left() <= 0:
            raise LeaseLost("the lease was lost, or not renewed in time")
        if self._cancelled_by is not None:
            raise Cancelled(f"cancelled by {self._cancelled_by}")

    def guard(self, connection: pymysql.Connection[Any]) -> None:
        """Call last before commit. A lost lease rolls back, with 31004."""
        self._lock.call_on(connection, "proc_dm_guard", self.token)

    def finish(self, connection: pymysql.Connection[Any]) -> None:
        """Like guard, and the commit also ends the lease as a success."""
        self.finishing = True
        self.guard(connection)
        self._lock.call_on(connection, *self.ending("succeeded", None))

    def ending(self, outcome: str, detail: bytes | None) -> tuple[Any, ...]:
        """The procedure that ends this lease, and its arguments."""
        if self.tick_ms is None:
            return "proc_dm_release", self.token, self._min_hold_ms
        return "proc_dm_end_run", self.token, outcome, detail, None

    def renew(self) -> bool:
        sent = time.monotonic()
        row = self._lock.call("proc_dm_renew", self.token, self._lock.ttl_ms)
        if row["status"] == "lost":
            self._deadline = sent
            return False
        self._cancelled_by = row["cancelled_by"]
        self._count_from(sent, row)
        return True

    def renew_until(self, stop: threading.Event) -> None:
        while not stop.wait(max(self.left() / 3, 0.1)):
            try:
                if not self.renew():
                    return
            except pymysql.MySQLError:
                log.exception("the lease was not renewed")

    def _count_from(self, sent: float, row: Row) -> None:
        # The reply may have been slow, so time counts from the request.
        self._deadline = sent + int(row["expires_ms"] - row["now_ms"]) / 1000


def _owner() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"
