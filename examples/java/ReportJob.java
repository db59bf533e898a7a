import java.sql.Connection;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.time.Duration;
import javax.sql.DataSource;
import org.quartz.CronScheduleBuilder;
import org.quartz.Job;
import org.quartz.JobBuilder;
import org.quartz.JobExecutionContext;
import org.quartz.JobExecutionException;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.TriggerBuilder;

/** A Quartz job that every node schedules, and one node runs for each tick. */
public final class ReportJob implements Job {
  /** Adds the job to this node's scheduler. */
  public static void schedule(Scheduler scheduler, DataSource source) throws SchedulerException {
    scheduler.getContext().put("dataSource", source);
    // By default a misfire is run with the present as its scheduled time, which is no tick.
    CronScheduleBuilder cron = CronScheduleBuilder.cronSchedule("*/30 * * * * ?")
        .withMisfireHandlingInstructionDoNothing();
    scheduler.scheduleJob(
        JobBuilder.newJob(ReportJob.class).build(),
        TriggerBuilder.newTrigger().withSchedule(cron).build());
  }

  @Override
  public void execute(JobExecutionContext context) throws JobExecutionException {
    try {
      DataSource source = (DataSource) context.getScheduler().getContext().get("dataSource");
      long tickMs = context.getScheduledFireTime().getTime();
      new DbLock(source, "report", "quartz", Duration.ofSeconds(30))
          .runTick(tickMs, 1, lease -> writeReport(source, lease));
    } catch (SchedulerException | SQLException error) {
      throw new JobExecutionException(error);
    }
  }

  private static void writeReport(DataSource source, Lease lease) throws SQLException {
    try (Connection db = source.getConnection();
        PreparedStatement insert = db.prepareStatement("INSERT INTO reports VALUES (?, ?)")) {
      db.setAutoCommit(false);
      try {
        insert.setLong(1, lease.token());
        insert.setLong(2, lease.tickMs());
        insert.executeUpdate();
        lease.finish(db);
        db.commit();
      } finally {
        db.rollback(); // after a commit, there is nothing left to undo
      }
    }
  }
}
