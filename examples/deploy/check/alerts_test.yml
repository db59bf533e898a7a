rule_files: [../alerts.yml]
evaluation_interval: 1m
tests:
  - name: a job that stays overdue raises an alert for each database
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
          - exp_labels: { name: job/a, instance: "1", severity: critical }
            exp_annotations: &overdue { summary: "job/a is due, and no node has started it. See: dblock nodes" }
          - exp_labels: { name: job/a, instance: "2", severity: critical }
            exp_annotations: *overdue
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

  - name: metrics that never came are reported
    alert_rule_test:
      - eval_time: 6m
        alertname: DblockJobsUnseen
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No job is reported: the monitor or its database is down. See: dblock doctor" }

  - name: one database is told from another, and a new pod is no new database
    interval: 1m
    input_series:
      - { series: 'dblock_job_state{name="job/a",state="failed",job="shop",pod="1"}', values: "1 1 0x8 stale" }
      - { series: 'dblock_job_state{name="job/a",state="running",job="shop",pod="1"}', values: "0 0 1x8 stale" }
      - { series: 'dblock_job_state{name="job/a",state="ok",job="shop",pod="1"}', values: "0x10 stale" }
      - { series: 'dblock_job_state{name="job/a",state="running",job="mail",pod="2"}', values: "1x10 stale" }
      - { series: 'dblock_job_state{name="job/a",state="ok",job="mail",pod="2"}', values: "0x10 stale" }
      - { series: 'dblock_job_state{name="job/a",state="ok",job="mail",pod="3"}', values: "_x11 1x20" }
    alert_rule_test:
      - eval_time: 5m
        alertname: DblockJobFailing
        exp_alerts:
          - exp_labels: { name: job/a, job: shop, pod: "1", severity: warning }
            exp_annotations: { summary: "The last run of job/a failed. See: dblock history --failed" }
      - eval_time: 20m
        alertname: DblockJobsUnseen
        exp_alerts:
          - exp_labels: { job: shop, severity: critical }
            exp_annotations: { summary: "No job is reported: the monitor or its database is down. See: dblock doctor" }

  - name: a monitor that reports no job is named, though another of its job does
    interval: 1m
    input_series:
      - { series: 'dblock_job_state{name="job/a",state="ok",job="dblock",instance="shop"}', values: "1x9 stale" }
      - { series: 'dblock_job_state{name="job/a",state="ok",job="dblock",instance="mail"}', values: "1x19 stale" }
      - { series: 'up{job="dblock",instance="shop"}', values: "1x9 0x20" }
      - { series: 'up{job="dblock",instance="mail"}', values: "1x30" }
    alert_rule_test:
      - eval_time: 16m
        alertname: DblockJobsUnseen
        exp_alerts:
          - &shop
            exp_labels: { job: dblock, instance: shop, severity: critical }
            exp_annotations: &unseen { summary: "No job is reported: the monitor or its database is down. See: dblock doctor" }
      - eval_time: 27m
        alertname: DblockJobsUnseen
        exp_alerts:
          - *shop
          - exp_labels: { job: dblock, instance: mail, severity: critical }
            exp_annotations: *unseen

  - name: a run that hangs is reported until it ends, and one run after another is not
    interval: 1m
    input_series:
      - { series: 'dblock_job_run_start_timestamp_seconds{name="job/a"}', values: "0x200 stale" }
      - { series: 'dblock_job_run_start_timestamp_seconds{name="job/b"}', values: "0+60x210" }
    alert_rule_test:
      - { eval_time: 179m, alertname: DblockJobRunningLong }
      - eval_time: 181m
        alertname: DblockJobRunningLong
        exp_alerts:
          - exp_labels: { name: job/a, severity: warning }
            exp_annotations: { summary: "job/a has been running for over three hours. If it hangs: dblock cancel" }
      - { eval_time: 202m, alertname: DblockJobRunningLong }

  - name: a pause of over a day is reported until it ends
    interval: 1m
    input_series:
      - { series: 'dblock_job_pause_start_timestamp_seconds{name="job/a"}', values: "-86100x10 stale" }
    alert_rule_test:
      - { eval_time: 4m, alertname: DblockJobPausedLong }
      - eval_time: 6m
        alertname: DblockJobPausedLong
        exp_alerts:
          - exp_labels: { name: job/a, severity: warning }
            exp_annotations: { summary: "job/a has been paused for over a day. See: dblock status" }
      - { eval_time: 12m, alertname: DblockJobPausedLong }

  - name: each crash is reported for an hour, and a moment's silence is not
    interval: 1m
    input_series:
      - { series: dblock_nodes_last_silence_timestamp_seconds, values: "0 0 60 0x6 540x70 4800x10" }
    alert_rule_test:
      - { eval_time: 2m, alertname: DblockNodeSilent }
      - { eval_time: 6m, alertname: DblockNodeSilent }
      - eval_time: 13m
        alertname: DblockNodeSilent
        exp_alerts: &silent
          - exp_labels: { severity: warning }
            exp_annotations: { summary: "A node has crashed, or is stalled or cut off. See: dblock nodes" }
      - { eval_time: 70m, alertname: DblockNodeSilent }
      - { eval_time: 85m, alertname: DblockNodeSilent, exp_alerts: *silent }
