# Prometheus rules for the metrics of "dblock jobs --listen".
#
# An alert keeps its monitor's labels, such as job and instance, which tell one database from another.
# If one database has two monitors, have Alertmanager group their alerts.
groups:
  - name: dblock
    rules:
      - alert: DblockJobOverdue
        expr: max without (state) (dblock_job_state{state="overdue"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} is due, and no node has started it. See: dblock nodes"

      # A job is "running" during its next run, so the last two lines keep the alert until that has ended.
      - alert: DblockJobFailing
        expr: |
          max without (state) (dblock_job_state{state="failed"}) == 1
          or max without (state) (dblock_job_state{state="running"}) == 1
          and ignoring (alertname, alertstate, severity) ALERTS{alertname="DblockJobFailing"}
        labels: { severity: warning }
        annotations:
          summary: "The last run of {{ $labels.name }} failed. See: dblock history --failed"

      # A job is "skipped" only until its next tick, so this looks back.
      - alert: DblockJobSkipping
        expr: max without (state) (max_over_time(dblock_job_state{state="skipped"}[15m])) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has skipped a tick. See: dblock history --skipped"

      # Set the limit to what your longest job may take.
      - alert: DblockJobRunningLong
        expr: time() - dblock_job_run_start_timestamp_seconds > 3 * 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has been running for over three hours. If it hangs: dblock cancel"

      - alert: DblockJobPausedLong
        expr: time() - dblock_job_pause_start_timestamp_seconds > 24 * 3600
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has been paused for over a day. See: dblock status"

      # A crashed node is listed for a day, even once another has taken its place. So the alert ends
      # after an hour, or when the node reports again. "for" lets nodes come back after an outage.
      - alert: DblockNodeSilent
        expr: time() - (dblock_nodes_last_silence_timestamp_seconds > 0) < 3600
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "A node has crashed, or is stalled or cut off. See: dblock nodes"

      # Without the metrics, none of the rules above can fire. This names a monitor that had them in the last day,
      # or its job if it is no longer scraped: a pod that was replaced is no fault. The last line is for when none has any.
      - alert: DblockJobsUnseen
        expr: |
          up and on (job, instance) present_over_time(dblock_job_state{state="ok"}[1d])
          unless on (job, instance) dblock_job_state{state="ok"}
          or on (job, namespace) group by (job, namespace, database) (present_over_time(dblock_job_state{state="ok"}[1d]))
          unless group by (job, namespace, database) (dblock_job_state{state="ok"})
          or on () absent(dblock_job_state)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No job is reported: the monitor or its database is down. See: dblock doctor"
