rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: a job that stays overdue raises one alert, however many monitors see it
    interval: 1m
    input_series:
      - { series: 'dblock_job_state{name="job/a",state="overdue",instance="1"}', values: "0 1x9 0x9" }
      - { series: 'dblock_job_state{name="job/a",state="overdue",instance="2"}', values: "0 1x9 0x9" }
      - { series: 'dblock_job_state{name="job/b",state="overdue",instance="1"}', values: "0 1 1 0x17" }
    alert_rule_test:
      - { eval_time: 2m, alertname: DblockJobOverdue }
      - eval_time: 7m
        alertname: DblockJobOverdue
        exp_alerts:
          - exp_labels: { name: job/a, severity: critical }
            exp_annotations: { summary: "job/a is due, and no node has started it. See: dblock nodes" }
      - { eval_time: 12m, alertname: DblockJobOverdue }

  - name: a failure is reported through the next run, until one succeeds
    interval: 1m
    input_series:
      - { series: 'dblock_job_state{name="job/a",state="running"}', values: "1 1 0 0 1x9 0 0 1" }
      - { series: 'dblock_job_state{name="job/a",state="failed"}', values: "0 0 1 1 0x9 0 0 0" }
    alert_rule_test:
      - { eval_time: 1m, alertname: DblockJobFailing }
      - eval_time: 2m
        alertname: DblockJobFailing
        exp_alerts: &failing
          - exp_labels: { name: job/a, severity: warning }
            exp_annotations: { summary: "The last run of job/a failed. See: dblock history --failed" }
      - { eval_time: 13m, alertname: DblockJobFailing, exp_alerts: *failing }
      - { eval_time: 14m, alertname: DblockJobFailing }
      - { eval_time: 16m, alertname: DblockJobFailing }

  - name: a skip is reported for a while after the next tick
    interval: 1m
    input_series:
      - { series: 'dblock_job_state{name="job/a",state="skipped"}', values: "0 0 1 0x20" }
    alert_rule_test:
      - { eval_time: 1m, alertname: DblockJobSkipping }
      - eval_time: 10m
        alertname: DblockJobSkipping
        exp_alerts:
          - exp_labels: { name: job/a, severity: warning }
            exp_annotations: { summary: "job/a has skipped a tick. See: dblock history --skipped" }
      - { eval_time: 20m, alertname: DblockJobSkipping }

  - name: metrics that stop are reported
    interval: 1m
    input_series:
      - { series: 'dblock_job_state{name="job/a",state="ok"}', values: "1x9 stale" }
    alert_rule_test:
      - { eval_time: 9m, alertname: DblockJobsUnseen }
      - eval_time: 16m
        alertname: DblockJobsUnseen
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No job is reported: the monitor or its database is down. See: dblock doctor" }
