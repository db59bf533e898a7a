# Prometheus rules for the metrics of "dblock jobs --listen". With max, two monitors raise one alert.
groups:
  - name: dblock
    rules:
      - alert: DblockJobOverdue
        expr: max by (name) (dblock_job_state{state="overdue"}) == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.name }} is due, and no node has started it. See: dblock nodes"

      # A job is "running" during its next run, so the second line keeps the alert until that has ended.
      - alert: DblockJobFailing
        expr: |
          max by (name) (dblock_job_state{state="failed"}) == 1
          or max by (name) (dblock_job_state{state="running"}) == 1 and on (name) ALERTS{alertname="DblockJobFailing"}
        labels: { severity: warning }
        annotations:
          summary: "The last run of {{ $labels.name }} failed. See: dblock history --failed"

      # A job is "skipped" only until its next tick, so this looks back.
      - alert: DblockJobSkipping
        expr: max by (name) (max_over_time(dblock_job_state{state="skipped"}[15m])) == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.name }} has skipped a tick. See: dblock history --skipped"

      # Without the metrics, none of the rules above can fire.
      - alert: DblockJobsUnseen
        expr: absent(dblock_job_state)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No job is reported: the monitor or its database is down. See: dblock doctor"
