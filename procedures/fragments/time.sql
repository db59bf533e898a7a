-- Time. Columns that end in _at are DATETIME in UTC, and those that end in _ms are epoch milliseconds.
-- The clock stands still while a statement waits, so read it afterwards.

{{define "epoch"}}DATE '1970-01-01'{{end}}
{{define "epoch_s time"}}TIMESTAMPDIFF(SECOND, {{epoch}}, {{.time}}){{end}}
{{define "epoch_us time"}}TIMESTAMPDIFF(MICROSECOND, {{epoch}}, {{.time}}){{end}}
{{define "epoch_ms time"}}{{epoch_us .time}} DIV 1000{{end}}
{{define "now_ms"}}{{epoch_ms "UTC_TIMESTAMP(6)"}}{{end}}
{{define "plus_ms time ms"}}{{.time}} + INTERVAL {{.ms}} * 1000 MICROSECOND{{end}}
{{define "time_of_ms ms"}}{{plus_ms "TIMESTAMP '1970-01-01 00:00:00'" .ms}}{{end}}

-- A tick more than five minutes ahead of the clock means that a clock is wrong.
{{define "far_ahead tick now"}}{{.tick}} > {{.now}} + 300000{{end}}
