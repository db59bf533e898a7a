// Writes a report under a lock, then another once for this hour.

import mysql from 'mysql2/promise';
import { Lock } from './dblock.mjs';

const { DB_HOST: host, DB_PORT: port, DB_USER: user, DB_PASSWORD: password, DB_NAME: database } = process.env;
const connect = () => mysql.createConnection({ host, port: Number(port), user, password, database });

/** @param {import('./dblock.mjs').Lease} lease */
async function writeReport(lease) {
  lease.check();
  const db = await connect();
  try {
    await db.beginTransaction();
    await db.query('INSERT INTO reports VALUES (?, ?)', [lease.token, lease.tickMs]);
    await lease.finish(db);
    await db.commit();
  } finally {
    await db.end();
  }
}

const shutdown = new AbortController();
const { signal } = shutdown;
for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => shutdown.abort(new Error('interrupted')));

if (!(await new Lock(connect, 'report', 'daily', { signal }).hold(writeReport))) {
  console.log('skipped');
}

const hourMs = Math.floor(Date.now() / 3_600_000) * 3_600_000;
await new Lock(connect, 'report', 'hourly', { signal }).runTick(hourMs, writeReport);
