import static java.util.concurrent.TimeUnit.NANOSECONDS;

import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Map;
import java.util.concurrent.CancellationException;
import java.util.concurrent.CountDownLatch;

/** One grant of a DbLock. */
public final class Lease {
  /** Somebody else may have the lock. */
  public static final class LostException extends RuntimeException {
    private static final long serialVersionUID = 1;

    LostException() {
      super("the lease was lost, or not renewed in time");
    }
  }

  private final DbLock lock;
  private final long token;
  private final Long tickMs;
  private final Duration minHold;
  private volatile long deadlineNanos;
  private volatile String cancelledBy;
  private volatile boolean finishing;

  Lease(DbLock lock, Map<String, String> row, long sentNanos, Duration minHold)
      throws SQLException {
    this.lock = lock;
    this.minHold = minHold;
    this.token = Long.parseLong(row.get("token"));
    this.tickMs = row.get("tick_ms") == null ? null : Long.valueOf(row.get("tick_ms"));
    countFrom(sentNanos, row);
    if (nanosLeft() <= 0) { // the grant was slow to arrive
      renew();
    }
    check();
  }

  /** A number that is greater for every later grant of the lock. */
  public long token() {
    return token;
  }

  /** The tick to run, or null in a plain hold. */
  public Long tickMs() {
    return tickMs;
  }

  /** Call it between steps. To stop the work, it throws LostException or CancellationException. */
  public void check() {
    if (nanosLeft() <= 0) {
      throw new LostException();
    } else if (cancelledBy != null) {
      throw new CancellationException("cancelled by " + cancelledBy);
    } else if (Thread.currentThread().isInterrupted()) {
      throw new CancellationException("interrupted");
    }
  }

  /** Call it last before commit. A lost lease rolls the transaction back, with error 31004. */
  public void guard(Connection db) throws SQLException {
    lock.callOn(db, "proc_dm_guard", token);
  }

  /** Like guard, and the commit also ends the lease and records the run as succeeded. */
  public void finish(Connection db) throws SQLException {
    finishing = true;
    guard(db);
    end(db, "succeeded", null);
  }

  boolean finishing() {
    return finishing;
  }

  String end(Connection db, String outcome, byte[] detail) throws SQLException {
    Map<String, String> row = tickMs == null
        ? lock.callOn(db, "proc_dm_release", token, minHold.toMillis())
        : lock.callOn(db, "proc_dm_end_run", token, outcome, detail, minHold.toMillis());
    return row.get("status");
  }

  <E extends Throwable> void keepDuring(DbLock.Work<E> work) throws E, SQLException {
    CountDownLatch done = new CountDownLatch(1);
    Thread renewer = new Thread(() -> renewUntil(done), "dblock-renewer");
    renewer.setDaemon(true);
    renewer.start();
    try {
      work.run(this);
    } finally {
      done.countDown();
    }
    if (finishing && renew()) {
      throw new IllegalStateException("finish was not committed");
    }
  }

  private void renewUntil(CountDownLatch done) {
    while (true) {
      try {
        if (done.await(Math.max(nanosLeft() / 3, 100_000_000), NANOSECONDS) || !renew()) {
          return;
        }
      } catch (SQLException error) {
        System.getLogger("dblock")
            .log(System.Logger.Level.WARNING, "the lease was not renewed", error);
      } catch (InterruptedException stopped) {
        return;
      }
    }
  }

  private boolean renew() throws SQLException {
    long sent = System.nanoTime();
    Map<String, String> row = lock.call("proc_dm_renew", token, lock.ttlMs);
    if (row.get("status").equals("lost")) {
      deadlineNanos = sent;
      return false;
    }
    cancelledBy = row.get("cancelled_by");
    countFrom(sent, row);
    return true;
  }

  private void countFrom(long sentNanos, Map<String, String> row) {
    // The reply may have been slow, so time counts from the request.
    long leftMs = Long.parseLong(row.get("expires_ms")) - Long.parseLong(row.get("now_ms"));
    deadlineNanos = sentNanos + leftMs * 1_000_000;
  }

  private long nanosLeft() {
    return deadlineNanos - System.nanoTime();
  }
}
