import java.util.HashMap;
import java.util.Map;
import java.util.Queue;
import java.util.Scanner;
import java.util.Set;
import java.util.StringJoiner;
import java.util.concurrent.ConcurrentLinkedQueue;
import org.quartz.CronScheduleBuilder;
import org.quartz.Job;
import org.quartz.JobBuilder;
import org.quartz.JobDetail;
import org.quartz.JobExecutionContext;
import org.quartz.Scheduler;
import org.quartz.SchedulerException;
import org.quartz.Trigger;
import org.quartz.TriggerBuilder;
import org.quartz.impl.StdSchedulerFactory;

/** A node of a Quartz cluster, and its empty job. node.go says what it reads and answers. */
public final class QuartzNode implements Job {
  private static final Queue<String> RUNS = new ConcurrentLinkedQueue<>();

  public static void main(String[] args) throws SchedulerException {
    Scheduler scheduler = StdSchedulerFactory.getDefaultScheduler();
    scheduler.start();
    for (Scanner orders = new Scanner(System.in); orders.hasNextLine(); ) {
      String[] order = orders.nextLine().split(" ", 2);
      // The jobs are in the database, so one node stores them for all.
      if (order.length == 2 && scheduler.getSchedulerInstanceId().equals("0")) {
        store(scheduler, Integer.parseInt(order[0]), order[1]);
      }
      StringJoiner answer = new StringJoiner(" ");
      while (!RUNS.isEmpty()) {
        answer.add(RUNS.remove());
      }
      System.out.println(answer);
    }
    scheduler.shutdown();
  }

  private static void store(Scheduler scheduler, int count, String expression)
      throws SchedulerException {
    Map<JobDetail, Set<? extends Trigger>> jobs = new HashMap<>();
    for (int i = 0; i < count; i++) {
      String name = Integer.toString(i);
      Trigger trigger = TriggerBuilder.newTrigger().withIdentity(name)
          .withSchedule(CronScheduleBuilder.cronSchedule(expression)).build();
      jobs.put(JobBuilder.newJob(QuartzNode.class).withIdentity(name).build(), Set.of(trigger));
    }
    scheduler.scheduleJobs(jobs, true);
  }

  @Override
  public void execute(JobExecutionContext context) {
    RUNS.add(context.getJobDetail().getKey().getName() + ":" + System.currentTimeMillis());
  }
}
