"""Lets the Go tests steer python/dblock.py. driver_test.go has the orders."""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import closing
from typing import Any

import pymysql

from dblock import Cancelled, Lease, LeaseLost, Lock, Refused

HABIT = os.environ["DB_HABIT"]
ORDER, TYPE, ID = sys.argv[1:4]


def say(*words: object) -> None:
    print(*words, flush=True)


def connect() -> pymysql.Connection[Any]:
    return pymysql.connect(
        host=os.environ["DB_HOST"], port=int(os.environ["DB_PORT"]),
        user=os.environ["DB_USER"], password=os.environ["DB_PASSWORD"],
        database=os.environ["DB_NAME"], autocommit=HABIT != "autocommit-off",
        charset="latin1" if HABIT == "latin1" else "utf8mb4",
        init_command="SET time_zone = '+09:00'" if HABIT == "zone" else None,
        read_timeout=int(os.environ["DB_TIMEOUT_MS"]) / 1000)


def query(db: pymysql.Connection[Any], sql: str, *args: object) -> Any:
    with db.cursor() as cursor:
        cursor.execute(sql, args)
        return cursor.fetchone()


def work(lease: Lease) -> None:
    say("working", lease.token, lease.tick_ms or "-")
    while (step := input()) == "finish":
        write(step, lease)
        say("finished")
    if step == "throw":
        raise RuntimeError(f"thrown\n{ID}\ud800")
    if step in ("watch", "linger"):
        try:
            say("watching")
            while True:
                lease.check()
                time.sleep(0.02)
        except (LeaseLost, Cancelled, KeyboardInterrupt):
            say("stopped")
            if step == "watch" or input() == "throw":
                raise
    elif step != "return":
        write(step, lease)


def write(step: str, lease: Lease) -> None:
    with closing(connect()) as db:
        if step == "add":
            n, = query(db, "SELECT n FROM counter")
            time.sleep(0.02)
            query(db, "UPDATE counter SET n = %s", n + 1)
        else:
            if step != "finish-alone":
                db.begin()
            query(db, "INSERT INTO reports VALUES (%s, NULL)", lease.token)
            (lease.guard if step == "write" else lease.finish)(db)
        query(db, "ROLLBACK" if step == "finish-undone" else "COMMIT")


def acquire(db: pymysql.Connection[Any]) -> Any:
    return query(db, "CALL proc_dm_acquire(%s, %s, 600000, NULL, NULL)",
                 TYPE, ID)


def bare(db: pymysql.Connection[Any]) -> str:
    if ORDER == "bare-lease":
        first, second = acquire(db), acquire(db)
        third = query(db, "CALL proc_dm_release(%s, %s, %s, NULL)",
                      TYPE, ID, first[1])
        return f"{first[0]} {second[0]} {third[0]}"
    if ORDER == "bare-classic":
        query(db, "CALL proc_dm_lock(%s, %s, 5, @until)", TYPE, ID)
        until, = query(db, "SELECT @until")
        query(db, "CALL proc_dm_unlock(%s, %s, %s, @released)",
              TYPE, ID, until)
        db.commit()
        return "ran" if query(db, "SELECT @released")[0] else "refused"
    db.begin()
    query(db, "INSERT INTO reports VALUES (1, NULL)")
    try:
        return str(acquire(db)[0])
    finally:
        db.commit()


def obey(line: str) -> str:
    if ORDER.startswith("bare-"):
        with closing(connect()) as db:
            return bare(db)
    ttl_ms, tick_ms = map(int, line.split())
    lock = Lock(connect, TYPE, ID, ttl_ms)
    if ORDER == "tick":
        return "ran" if lock.run_tick(tick_ms, work) else "refused"
    with lock.hold(3_600_000 if ORDER == "hold-an-hour" else 0) as lease:
        work(lease)
    return "ran"


signal.signal(signal.SIGTERM, signal.default_int_handler)
for line in sys.stdin:
    try:
        say(obey(line))
    except Refused:
        say("refused")
    except LeaseLost:
        say("lost")
    except pymysql.MySQLError as error:
        say("error", error.args[0])
    except UnicodeEncodeError:
        say("unencodable")
    except KeyboardInterrupt:
        say("interrupted")
    except (RuntimeError, Cancelled) as error:
        say(str(error).split("\n")[0])
