import java.sql.CallableStatement;
import java.sql.Connection;
import java.sql.SQLException;
import java.sql.Timestamp;
import java.sql.Types;
import java.util.Calendar;
import java.util.TimeZone;
import javax.sql.DataSource;

/** The classic lock: one call with an OUT parameter. It is not renewed. */
public final class ClassicLock {
  private interface Call<T> {
    T send() throws SQLException;
  }

  private ClassicLock() {}

  /** Runs work, which must commit and end within the minutes given. Returns false if refused. */
  public static boolean hold(DataSource source, String type, String id, int minutes, Runnable work)
      throws SQLException {
    // One connection for both calls, since the receipt is in its session's zone.
    try (Connection db = source.getConnection()) {
      db.setAutoCommit(true); // otherwise the grant waits for a commit, and rivals with it
      Timestamp receipt = despiteDeadlocks(() -> lock(db, type, id, minutes));
      if (receipt == null) {
        return false;
      }
      try {
        work.run();
      } finally {
        if (!despiteDeadlocks(() -> unlock(db, type, id, receipt))) {
          System.getLogger("dblock")
              .log(System.Logger.Level.WARNING, "lock {0}/{1} ran out during the work", type, id);
        }
      }
      return true;
    }
  }

  private static Timestamp lock(Connection db, String type, String id, int minutes)
      throws SQLException {
    try (CallableStatement call = db.prepareCall("{call proc_dm_lock(?, ?, ?, ?)}")) {
      call.setString(1, type);
      call.setString(2, id);
      call.setInt(3, minutes);
      call.registerOutParameter(4, Types.TIMESTAMP);
      call.execute();
      return call.getTimestamp(4, utc());
    }
  }

  private static boolean unlock(Connection db, String type, String id, Timestamp receipt)
      throws SQLException {
    try (CallableStatement call = db.prepareCall("{call proc_dm_unlock(?, ?, ?, ?)}")) {
      call.setString(1, type);
      call.setString(2, id);
      call.setTimestamp(3, receipt, utc());
      call.registerOutParameter(4, Types.INTEGER);
      call.execute();
      return call.getInt(4) == 1;
    }
  }

  // After a deadlock the server has rolled the call back, so it is safe to repeat.
  private static <T> T despiteDeadlocks(Call<T> call) throws SQLException {
    for (int attempt = 1; ; attempt++) {
      try {
        return call.send();
      } catch (SQLException error) {
        if (error.getErrorCode() != 1213 || attempt == 5) {
          throw error;
        }
      }
    }
  }

  // The receipt must go back unchanged, and the JVM's zone may skip the hour that it names.
  private static Calendar utc() {
    return Calendar.getInstance(TimeZone.getTimeZone("UTC"));
  }
}
