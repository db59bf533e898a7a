// Lets the Go tests steer node/dblock.mjs. driver_test.go has the orders.

import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import mysql from 'mysql2/promise';
import { LeaseLost, Lock } from '../node/dblock.mjs';

const [order, type, id] = process.argv.slice(2);
const { DB_HOST: host, DB_USER: user, DB_PASSWORD: password, DB_NAME: database, DB_HABIT: habit } = process.env;
const options = {
  host, user, password, database, port: Number(process.env.DB_PORT), charset: habit === 'latin1' ? 'latin1' : 'utf8mb4',
};
const lines = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
const shutdown = new AbortController();
process.once('SIGTERM', () => shutdown.abort(new Error('interrupted')));

async function connect() {
  const db = await mysql.createConnection(options);
  if (habit === 'autocommit-off') await db.query('SET autocommit = 0');
  if (habit === 'zone') await db.query("SET time_zone = '+09:00'");
  return db;
}

/** @type {(db: mysql.Connection, sql: string, ...values: (string | number | Date)[]) => Promise<mysql.RowDataPacket>} */
const query = async (db, sql, ...values) => {
  const [results] = await (habit === 'prepared' ? db.execute(sql, values) : db.query(sql, values));
  return /** @type {mysql.RowDataPacket[]} */ ([results].flat(2))[0];
};

/** @type {import('../node/dblock.mjs').Work} */
const work = async (lease) => {
  console.log(`working ${lease.token} ${lease.tickMs ?? '-'}`);
  let step;
  while ((step = (await lines.next()).value) === 'finish') {
    await write(step, lease);
    console.log('finished');
  }
  if (step === 'throw') throw new Error(`thrown\n${id}\ud800`);
  if (step === 'watch' || step === 'linger') {
    console.log('watching');
    if (!lease.signal.aborted) await once(lease.signal, 'abort');
    console.log('stopped');
    if (step === 'watch' || (await lines.next()).value === 'throw') lease.check();
  } else if (step !== 'return') {
    await write(step, lease);
  }
};

/** @type {(step: string, lease: import('../node/dblock.mjs').Lease) => Promise<void>} */
const write = async (step, lease) => {
  const db = await connect();
  try {
    if (step === 'add') {
      const { n } = await query(db, 'SELECT n FROM counter');
      await sleep(20);
      await query(db, 'UPDATE counter SET n = ?', n + 1);
    } else {
      if (step !== 'finish-alone') await db.beginTransaction();
      await query(db, 'INSERT INTO reports VALUES (?, NULL)', lease.token);
      await (step === 'write' ? lease.guard(db) : lease.finish(db));
      await (step === 'finish-undone' ? db.rollback() : db.commit());
    }
  } finally {
    await db.end();
  }
};

async function acrossPool() {
  const pool = mysql.createPool(options);
  await pool.query('CALL proc_dm_lock(?, ?, 5, @until)', [type, id]);
  const takenMeanwhile = await pool.getConnection();
  const { until } = await query(pool, 'SELECT @until AS until');
  takenMeanwhile.release();
  await pool.end();
  return until ? 'ran' : 'refused';
}

/** @param {mysql.Connection} db */
async function bare(db) {
  const acquire = () => query(db, 'CALL proc_dm_acquire(?, ?, 600000, NULL, NULL)', type, id);
  if (order === 'bare-lease') {
    const [first, second] = [await acquire(), await acquire()];
    const third = await query(db, 'CALL proc_dm_release(?, ?, ?, NULL)', type, id, first.token);
    return `${first.status} ${second.status} ${third.status}`;
  }
  if (order === 'bare-classic') {
    await query(db, 'CALL proc_dm_lock(?, ?, 5, @until)', type, id);
    const { until } = await query(db, 'SELECT CAST(@until AS CHAR) AS until');
    await query(db, 'CALL proc_dm_unlock(?, ?, ?, @released)', type, id, until);
    await db.commit();
    return (await query(db, 'SELECT @released AS released')).released ? 'ran' : 'refused';
  }
  await db.beginTransaction();
  await query(db, 'INSERT INTO reports VALUES (1, NULL)');
  try {
    return (await acquire()).status;
  } finally {
    await db.commit();
  }
}

/** @param {string} line */
async function obey(line) {
  const [ttlMs, tickMs] = line.split(' ').map(Number);
  const lock = new Lock(connect, type, id, { ttlMs, timeoutMs: Number(process.env.DB_TIMEOUT_MS), signal: shutdown.signal });
  if (order === 'hold') return (await lock.hold(work)) ? 'ran' : 'refused';
  if (order === 'hold-an-hour') return (await lock.hold(work, 3_600_000)) ? 'ran' : 'refused';
  if (order === 'tick') return (await lock.runTick(tickMs, work)) ? 'ran' : 'refused';
  if (order === 'bare-pool') return acrossPool();
  const db = await connect();
  return bare(db).finally(() => db.end());
}

for await (const line of lines) {
  console.log(await obey(line).catch((error) => {
    if (error instanceof LeaseLost) return 'lost';
    return error.errno ? `error ${error.errno}` : error.message.split('\n')[0];
  }));
}
