import com.zaxxer.hikari.HikariDataSource;
import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Objects;
import java.util.Scanner;
import java.util.concurrent.CancellationException;
import java.util.concurrent.locks.LockSupport;

/** Lets the Go tests steer DbLock and ClassicLock. driver_test.go has the orders. */
final class Driver {
  private static final Scanner IN = new Scanner(System.in);
  private static final HikariDataSource POOL = Pool.open();
  private static final String ACQUIRE = "CALL proc_dm_acquire(?, ?, 600000, NULL, NULL)";

  private static String id;

  private Driver() {}

  public static void main(String[] args) throws Exception {
    id = args[2];
    Thread worker = Thread.currentThread();
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      worker.interrupt();
      try {
        worker.join(30_000);
      } catch (InterruptedException stopWaiting) {
        Thread.currentThread().interrupt();
      }
    }));
    while (!worker.isInterrupted() && IN.hasNextLine()) {
      String[] numbers = IN.nextLine().split(" ");
      try {
        System.out.println(obey(args[0], args[1], args[2],
            Duration.ofMillis(Long.parseLong(numbers[0])), Long.parseLong(numbers[1])));
      } catch (Lease.LostException lost) {
        System.out.println("lost");
      } catch (SQLException error) {
        error.printStackTrace();
        System.out.println("error " + error.getErrorCode());
      } catch (IllegalStateException thrown) {
        System.out.println(thrown.getMessage().split("\n")[0]);
      }
    }
  }

  private static String obey(String order, String type, String id, Duration ttl, long tickMs)
      throws Exception {
    DbLock lock = new DbLock(POOL, type, id, ttl);
    switch (order) {
      case "hold":
        return ran(lock.hold(Duration.ZERO, Driver::work));
      case "hold-an-hour":
        return ran(lock.hold(Duration.ofHours(1), Driver::work));
      case "tick":
        return ran(lock.runTick(tickMs, 1, Driver::work));
      case "classic":
        return ran(ClassicLock.hold(POOL, type, id, 5, Driver::classicWork));
      default:
        try (Connection db = POOL.getConnection()) {
          return bare(db, order, type, id);
        }
    }
  }

  private static String ran(boolean granted) {
    return granted ? "ran" : "refused";
  }

  private static void classicWork() {
    System.out.println("working 0 -");
    try {
      step(IN.nextLine(), null);
    } catch (SQLException | InterruptedException error) {
      throw new AssertionError(error);
    }
  }

  private static void work(Lease lease) throws SQLException, InterruptedException {
    System.out.println("working " + lease.token() + " " + Objects.toString(lease.tickMs(), "-"));
    step(IN.nextLine(), lease);
  }

  private static void step(String step, Lease lease) throws SQLException, InterruptedException {
    if (step.equals("throw")) {
      throw new IllegalStateException("thrown\n" + id + Character.MIN_HIGH_SURROGATE);
    } else if (step.equals("watch") || step.equals("linger")) {
      watch(step.equals("linger"), lease);
    } else if (!step.equals("return")) {
      write(step, lease);
    }
    if (step.equals("finish")) {
      System.out.println("finished");
      step(IN.nextLine(), lease);
    }
  }

  private static void watch(boolean linger, Lease lease) {
    System.out.println("watching");
    try {
      while (true) {
        lease.check();
        LockSupport.parkNanos(20_000_000);
      }
    } catch (Lease.LostException | CancellationException stop) {
      System.out.println("stopped");
      if (!linger || IN.nextLine().equals("throw")) {
        throw stop;
      }
    } finally {
      // The pool turns an interrupted thread away only when it has no idle connection.
      POOL.getHikariPoolMXBean().softEvictConnections();
    }
  }

  private static void write(String step, Lease lease) throws SQLException, InterruptedException {
    try (Connection db = POOL.getConnection()) {
      if (step.equals("add")) {
        int n = Integer.parseInt(query(db, "SELECT n FROM counter")[0]);
        Thread.sleep(20);
        query(db, "UPDATE counter SET n = ?", n + 1);
        return;
      }
      db.setAutoCommit(step.equals("finish-alone"));
      query(db, "INSERT INTO reports VALUES (?, NULL)", lease.token());
      if (step.equals("write")) {
        lease.guard(db);
      } else {
        lease.finish(db);
      }
      query(db, step.equals("finish-undone") ? "ROLLBACK" : "COMMIT");
    }
  }

  private static String bare(Connection db, String order, String type, String id)
      throws SQLException {
    if (order.equals("bare-lease")) {
      String[] first = query(db, ACQUIRE, type, id);
      return first[0] + " " + query(db, ACQUIRE, type, id)[0] + " " + query(db,
          "CALL proc_dm_release(?, ?, ?, NULL)", type, id, Long.valueOf(first[1]))[0];
    }
    if (order.equals("bare-classic")) {
      query(db, "CALL proc_dm_lock(?, ?, 5, @until)", type, id);
      String until = query(db, "SELECT CAST(@until AS CHAR)")[0];
      query(db, "CALL proc_dm_unlock(?, ?, ?, @released)", type, id, until);
      query(db, "COMMIT");
      return ran(query(db, "SELECT @released")[0].equals("1"));
    }
    if (order.equals("bare-pool")) {
      query(db, "CALL proc_dm_lock(?, ?, 5, @until)", type, id);
      try (Connection other = POOL.getConnection()) {
        return ran(query(other, "SELECT @until")[0] != null);
      }
    }
    db.setAutoCommit(false);
    query(db, "INSERT INTO reports VALUES (1, NULL)");
    try {
      return query(db, ACQUIRE, type, id)[0];
    } finally {
      db.commit();
    }
  }

  private static String[] query(Connection db, String sql, Object... args) throws SQLException {
    try (PreparedStatement statement = db.prepareStatement(sql)) {
      for (int i = 0; i < args.length; i++) {
        statement.setObject(i + 1, args[i]);
      }
      if (!statement.execute()) {
        return new String[0];
      }
      ResultSet result = statement.getResultSet();
      result.next();
      String[] row = new String[result.getMetaData().getColumnCount()];
      for (int i = 0; i < row.length; i++) {
        row[i] = result.getString(i + 1);
      }
      return row;
    }
  }
}
