// Leases and once-per-tick runs on mysql2.

import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';

/** @typedef {import('mysql2/promise').Connection} Connection */
/**
 * @typedef {{status: string, token: number, expires_ms: number, now_ms: number,
 *   tick_ms?: number, tick_outcome?: string | null, cancelled_by?: string | null}} Row
 */
/** @typedef {(lease: Lease) => Promise<void>} Work */

/** Somebody else may have the lock. */
export class LeaseLost extends Error {}

/** Somebody has asked for the run to stop. The lock is still held. */
export class Cancelled extends Error {}

const owner = `${hostname()}:${process.pid}`;

/** A named lock. */
export class Lock {
  #connect;
  #name;
  #timeoutMs;

  /**
   * @param {() => Promise<Connection>} connect opens a new connection
   * @param {string} type
   * @param {string} id
   * @param {{ttlMs?: number, timeoutMs?: number, signal?: AbortSignal}} options signal interrupts the work
   */
  constructor(connect, type, id, { ttlMs = 30_000, timeoutMs = 10_000, signal = new AbortController().signal } = {}) {
    this.#connect = connect;
    // As bytes, a name is the same in any connection's character set.
    this.#name = [Buffer.from(type), Buffer.from(id)];
    this.#timeoutMs = timeoutMs;
    this.ttlMs = ttlMs;
    this.signal = signal;
  }

  /**
   * Runs work, and keeps others out for at least minHoldMs. Resolves to false if the lock was refused.
   * @param {Work} work begins and commits its own transaction
   */
  async hold(work, minHoldMs = 0) {
    const lease = await this.#claim(minHoldMs, (request) => this.call('proc_dm_acquire', this.ttlMs, owner, request));
    if (lease) await this.#run(work, lease);
    return lease !== null;
  }

  /**
   * Runs work for a tick. Resolves to false if the tick was refused.
   * @param {number} tickMs
   * @param {Work} work
   */
  async runTick(tickMs, work, maxAttempts = 1) {
    let lease;
    do { // an unfinished earlier tick is granted first
      lease = await this.#claim(0, (request) => this.call('proc_dm_begin_run', tickMs, this.ttlMs, owner, request, maxAttempts));
      if (lease) await this.#run(work, lease);
    } while (lease && lease.tickMs !== tickMs);
    return lease !== null;
  }

  /**
   * Resolves to a lease on which work can start, or to null if the lock was refused.
   * @param {number} minHoldMs
   * @param {(request: string) => Promise<Row>} ask
   */
  async #claim(minHoldMs, ask) {
    // A current schema rejects the null, and changes nothing.
    await this.call('proc_dm_hand_back', null).catch((cause) => {
      if (cause.errno === 1305) throw new Error('the schema is missing or too old: run "dblock migrate up"', { cause });
    });
    const [request, sent] = [randomUUID(), performance.now()];
    let row;
    try {
      row = await ask(request);
      if (row.status === 'acquired') return await new Lease(this, row, sent, minHoldMs).ready();
    } catch (error) {
      // The server may have made the grant, or may yet make it.
      await this.call('proc_dm_hand_back', request).catch(() => {});
      throw error;
    }
    if (row.tick_outcome && row.tick_outcome !== 'succeeded') {
      throw new Error('a later tick has begun, and the history shows no success for this one');
    }
    return null;
  }

  /**
   * @param {Work} work
   * @param {Lease} lease
   */
  async #run(work, lease) {
    try {
      await lease.keepDuring(work);
    } catch (error) {
      await this.call(...lease.ending('failed', Buffer.from(String(error).slice(0, 1024))))
        .catch((second) => console.error('the lease is left to expire:', second));
      throw error;
    }
    if (!lease.finishing && (await this.#succeed(lease)).status === 'lost') {
      throw new LeaseLost('the lease was lost before the work ended');
    }
  }

  /**
   * Keeps trying for a minute: unless the success is recorded, the tick may run again.
   * @param {Lease} lease
   */
  async #succeed(lease) {
    const giveUp = performance.now() + 60_000;
    for (;;) {
      try {
        return await this.call(...lease.ending('succeeded', null));
      } catch (error) {
        if (performance.now() > giveUp) throw error;
        await sleep(200);
      }
    }
  }

  /**
   * Calls a procedure on its own connection, outside any transaction.
   * @param {string} procedure
   * @param {unknown[]} args
   */
  async call(procedure, ...args) {
    for (let attempt = 1; ; attempt++) {
      let db;
      try {
        db = await this.#connect();
        const row = await this.callOn(db, procedure, ...args);
        await db.end();
        return row;
      } catch (error) {
        db?.destroy(); // after a timeout, it is still busy with the call
        // A call that failed may have taken effect, and is safe to repeat.
        const { errno = 0 } = /** @type {import('mysql2').QueryError} */ (error);
        if (attempt === 3 || (errno >= 31001 && errno <= 31005)) throw error;
        await sleep(200);
      }
    }
  }

  /**
   * Calls a procedure once, with this lock's name before args.
   * @param {Connection} db
   * @param {string} procedure
   * @param {unknown[]} args
   */
  async callOn(db, procedure, ...args) {
    const sql = `CALL ${procedure}(?, ?${', ?'.repeat(args.length)})`;
    const [results] = await db.query({ sql, values: [...this.#name, ...args], timeout: this.#timeoutMs });
    // The rows come first, then the extra result that ends every CALL.
    return /** @type {Row[][]} */ (results)[0]?.[0];
  }
}

/** One grant of a Lock. */
export class Lease {
  #lock;
  #minHoldMs;
  #deadline = 0;
  #cancelled = new AbortController();
  #lost = new AbortController();
  /** @type {NodeJS.Timeout | undefined} */
  #expiry;
  finishing = false;

  /**
   * @param {Lock} lock
   * @param {Row} row
   * @param {number} sent
   * @param {number} minHoldMs
   */
  constructor(lock, row, sent, minHoldMs) {
    this.#lock = lock;
    this.#minHoldMs = minHoldMs;
    /** Aborted when the work must stop: with a LeaseLost, a Cancelled, or the reason of the lock's own signal. */
    this.signal = AbortSignal.any([this.#lost.signal, this.#cancelled.signal, lock.signal]);
    this.token = Number(row.token);
    /** The tick to run, or null in a plain hold. */
    this.tickMs = row.tick_ms == null ? null : Number(row.tick_ms);
    this.#countFrom(sent, row);
  }

  /** Throws if the work must stop. Unlike signal, it is right after code that blocked the event loop. */
  check() {
    if (this.#left() <= 0) this.#lose();
    this.signal.throwIfAborted();
  }

  /**
   * Call it last before commit. A lost lease rolls the transaction back, with error 31004.
   * @param {Connection} db
   */
  async guard(db) {
    await this.#lock.callOn(db, 'proc_dm_guard', this.token);
  }

  /**
   * Like guard, and the commit also ends the lease and records the run as succeeded.
   * @param {Connection} db
   */
  async finish(db) {
    this.finishing = true;
    await this.guard(db);
    await this.#lock.callOn(db, ...this.ending('succeeded', null));
  }

  /**
   * The procedure that ends this lease, and its arguments.
   * @param {string} outcome
   * @param {Buffer | null} detail
   * @returns {[string, ...unknown[]]}
   */
  ending(outcome, detail) {
    return this.tickMs === null
      ? ['proc_dm_release', this.token, this.#minHoldMs]
      : ['proc_dm_end_run', this.token, outcome, detail, null];
  }

  async ready() {
    if (this.#left() <= 0) await this.#renew(); // the grant was slow to arrive
    this.check();
    return this;
  }

  /** @param {Work} work */
  async keepDuring(work) {
    const done = new AbortController();
    void this.#renewUntil(done.signal);
    try {
      await work(this);
    } finally {
      done.abort();
      clearTimeout(this.#expiry);
    }
    if (this.finishing && (await this.#renew())) throw new Error('finish was not committed');
  }

  /** @param {AbortSignal} done */
  async #renewUntil(done) {
    while (!done.aborted && !this.#lost.signal.aborted) {
      clearTimeout(this.#expiry);
      // Node fires a timer of more than 2 ** 31 ms at once.
      const left = Math.min(this.#left(), 2 ** 31 - 1);
      this.#expiry = setTimeout(() => this.#lose(), left);
      try {
        await sleep(Math.max(left / 3, 100), null, { signal: done });
        await this.#renew();
      } catch (error) {
        if (!done.aborted) console.error('the lease was not renewed:', error);
      }
    }
  }

  async #renew() {
    const sent = performance.now();
    const row = await this.#lock.call('proc_dm_renew', this.token, this.#lock.ttlMs);
    this.#countFrom(sent, row);
    if (row.cancelled_by != null) this.#cancelled.abort(new Cancelled(`cancelled by ${row.cancelled_by}`));
    return row.status === 'renewed';
  }

  /**
   * The reply may have been slow, so time counts from the request.
   * @param {number} sent
   * @param {Row} row
   */
  #countFrom(sent, row) {
    if (row.status === 'lost') this.#lose();
    else this.#deadline = sent + (row.expires_ms - row.now_ms);
  }

  #left() {
    return this.#deadline - performance.now();
  }

  #lose() {
    this.#lost.abort(new LeaseLost('the lease was lost, or not renewed in time'));
  }
}
