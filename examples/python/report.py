"""Writes a report under a lock, then another once for this hour."""

from __future__ import annotations

import os
import signal
import time
from contextlib import closing
from typing import Any

import pymysql

from dblock import Lease, Lock, Refused


def connect() -> pymysql.Connection[Any]:
    return pymysql.connect(
        host=os.environ["DB_HOST"], port=int(os.environ["DB_PORT"]),
        user=os.environ["DB_USER"], password=os.environ["DB_PASSWORD"],
        database=os.environ["DB_NAME"], charset="utf8mb4", read_timeout=10)


def write_report(lease: Lease) -> None:
    lease.check()
    with closing(connect()) as db, db.cursor() as cursor:
        cursor.execute("INSERT INTO reports VALUES (%s, %s)",
                       (lease.token, lease.tick_ms))
        lease.finish(db)
        db.commit()


signal.signal(signal.SIGTERM, signal.default_int_handler)  # as for Ctrl-C

try:
    with Lock(connect, "report", "daily").hold() as lease:
        write_report(lease)
except Refused as status:
    print(f"skipped: {status}")

hour_ms = int(time.time()) // 3600 * 3_600_000
Lock(connect, "report", "hourly").run_tick(hour_ms, write_report)
