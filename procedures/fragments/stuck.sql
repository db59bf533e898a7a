-- A job is stuck while the ticks that it has begun or skipped are far ahead of the clock. This uses v_now_ms.
{{define "job_is_stuck"}}{{far_ahead "GREATEST(IFNULL(last_tick_ms, 0), dblock_accounted_ms)" "v_now_ms"}}{{end}}
