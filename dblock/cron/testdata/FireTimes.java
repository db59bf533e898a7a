import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.text.ParseException;
import java.util.Date;
import java.util.StringJoiner;
import java.util.TimeZone;
import org.quartz.CronExpression;

/**
 * Answers each line of "expression, zone, start, count", separated by tabs, with Quartz's next fire
 * times or with "invalid". Times are epoch seconds.
 */
public final class FireTimes {
    public static void main(String[] args) throws IOException {
        BufferedReader in = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line = in.readLine(); line != null; line = in.readLine()) {
            String[] columns = line.split("\t");
            try {
                System.out.println(after(columns[0], columns[1], Long.parseLong(columns[2]), Integer.parseInt(columns[3])));
            } catch (ParseException e) {
                System.out.println("invalid");
            }
        }
    }

    private static String after(String text, String zone, long start, int count) throws ParseException {
        CronExpression expression = new CronExpression(text);
        expression.setTimeZone(TimeZone.getTimeZone(zone));
        StringJoiner times = new StringJoiner(" ");
        Date at = new Date(start * 1000);
        for (int i = 0; i < count && (at = expression.getTimeAfter(at)) != null; i++) {
            times.add(Long.toString(at.getTime() / 1000));
        }
        return times.toString();
    }
}
