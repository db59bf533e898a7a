import static java.nio.charset.StandardCharsets.UTF_8;

import java.lang.management.ManagementFactory;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.locks.LockSupport;
import javax.sql.DataSource;

/** A named lock, held as a lease that is renewed in the background. */
public final class DbLock {
  /** What runs under the lock. It begins and commits its own transaction. */
  public interface Work<E extends Throwable> {
    void run(Lease lease) throws E;
  }

  private interface Call<T> {
    T on(Connection db) throws SQLException;
  }

  private static final String OWNER = ManagementFactory.getRuntimeMXBean().getName();

  final long ttlMs;
  private final DataSource source;
  private final String type;
  private final String id;

  /** Give source a socket timeout, and connections that the work cannot use up. */
  public DbLock(DataSource source, String type, String id, Duration ttl) {
    this.source = source;
    this.type = type;
    this.id = id;
    this.ttlMs = ttl.toMillis();
  }

  /** Runs work, and keeps others out for at least minHold. Returns false if refused. */
  public <E extends Throwable> boolean hold(Duration minHold, Work<E> work)
      throws E, SQLException {
    String request = UUID.randomUUID().toString();
    return run(work, claim(request, minHold, "proc_dm_acquire", ttlMs, OWNER, request));
  }

  /** Runs work for a tick. Returns false if the tick was refused. */
  public <E extends Throwable> boolean runTick(long tickMs, int maxAttempts, Work<E> work)
      throws E, SQLException {
    while (true) {
      String request = UUID.randomUUID().toString();
      Lease lease = claim(request, Duration.ZERO,
          "proc_dm_begin_run", tickMs, ttlMs, OWNER, request, maxAttempts);
      // An unfinished earlier tick is granted first.
      if (!run(work, lease) || lease.tickMs() == tickMs) {
        return lease != null;
      }
    }
  }

  private void checkSchema() {
    try { // a current schema rejects the null, and changes nothing
      call("proc_dm_hand_back", (Object) null);
    } catch (SQLException error) {
      if (error.getErrorCode() == 1305) {
        throw new IllegalStateException(
            "the schema is missing or too old: run \"dblock migrate up\"", error);
      }
    }
  }

  /** Returns a lease on which work can start, or null if the lock was refused. */
  private Lease claim(String request, Duration minHold, String procedure, Object... args)
      throws SQLException {
    checkSchema();
    Map<String, String> row;
    try {
      long sent = System.nanoTime();
      row = call(procedure, args);
      if (row.get("status").equals("acquired")) {
        return new Lease(this, row, sent, minHold);
      }
    } catch (SQLException | RuntimeException error) {
      try { // the server may have made the grant, or may yet make it
        call("proc_dm_hand_back", request);
      } catch (SQLException second) {
        error.addSuppressed(second);
      }
      throw error;
    }
    String outcome = row.get("tick_outcome");
    if (outcome != null && !outcome.equals("succeeded")) {
      throw new IllegalStateException(
          "a later tick has begun, and the history shows no success for this one");
    }
    return null;
  }

  private <E extends Throwable> boolean run(Work<E> work, Lease lease) throws E, SQLException {
    if (lease == null) {
      return false;
    }
    try {
      lease.keepDuring(work);
    } catch (Throwable error) {
      try {
        call(db -> lease.end(db, "failed", String.format("%.1024s", error).getBytes(UTF_8)));
      } catch (SQLException second) {
        error.addSuppressed(second); // the lease is left to expire
      }
      throw error;
    }
    if (!lease.finishing() && succeed(lease).equals("lost")) {
      throw new Lease.LostException();
    }
    return true;
  }

  /** Keeps trying for a minute: unless the success is recorded, the tick may run again. */
  private String succeed(Lease lease) throws SQLException {
    long start = System.nanoTime();
    while (true) {
      try {
        return call(db -> lease.end(db, "succeeded", null));
      } catch (SQLException error) {
        if (System.nanoTime() - start > Duration.ofMinutes(1).toNanos()) {
          throw error;
        }
      }
    }
  }

  /** Calls a procedure on its own connection, outside any transaction. */
  Map<String, String> call(String procedure, Object... args) throws SQLException {
    return call(db -> callOn(db, procedure, args));
  }

  private <T> T call(Call<T> call) throws SQLException {
    boolean interrupted = false;
    try {
      for (int attempt = 1; ; attempt++) {
        // A pool gives an interrupted thread no connection, and it needs one to release the lock.
        interrupted |= Thread.interrupted();
        LockSupport.parkNanos(attempt == 1 ? 0 : 200_000_000);
        try {
          return callOnce(call);
        } catch (SQLException error) {
          // A call that failed may have taken effect, and is safe to repeat.
          if (attempt == 3 || isFinal(error)) {
            throw error;
          }
        }
      }
    } finally {
      if (interrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  private <T> T callOnce(Call<T> call) throws SQLException {
    try (Connection db = source.getConnection()) {
      try {
        return call.on(db);
      } catch (SQLException error) {
        // A killed call may have left its transaction open, and the row locked.
        if (!isFinal(error) && !db.isClosed() && !db.getAutoCommit()) {
          db.rollback();
        }
        throw error;
      }
    }
  }

  /** Calls a procedure once, with this lock's name before args. */
  Map<String, String> callOn(Connection db, String procedure, Object... args) throws SQLException {
    String sql = "CALL " + procedure + "(?, ?" + ", ?".repeat(args.length) + ")";
    try (PreparedStatement call = db.prepareStatement(sql)) {
      // As bytes, a name is the same in any connection's character set.
      call.setBytes(1, type.getBytes(UTF_8));
      call.setBytes(2, id.getBytes(UTF_8));
      for (int i = 0; i < args.length; i++) {
        call.setObject(i + 3, args[i]);
      }
      Map<String, String> row = new HashMap<>();
      if (call.execute()) {
        ResultSet result = call.getResultSet();
        result.next();
        for (int i = 1; i <= result.getMetaData().getColumnCount(); i++) {
          row.put(result.getMetaData().getColumnLabel(i), result.getString(i));
        }
      }
      return row;
    }
  }

  private static boolean isFinal(SQLException error) {
    return error.getErrorCode() >= 31001 && error.getErrorCode() <= 31005;
  }
}
