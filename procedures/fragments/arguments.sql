-- Checks that come before any work. Each raises an error that names the cause and the cure.

-- A string without a collation raises 1267 against a column.
{{define "utf8"}}CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci{{end}}

{{define "raise number message"}}
SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = {{.number}},
  MESSAGE_TEXT = 'dblock: {{.message}}';
{{end}}

{{define "bad_argument message"}}{{raise "31001" .message}}{{end}}

{{define "year_ms"}}31536000000{{end}}

-- The comparison is the collation's, under which spaces and invisible characters are empty too.
{{define "good_name part"}}{{.part}} <> '' AND CHAR_LENGTH({{.part}}) <= 128{{end}}

{{define "check_name"}}
IF ({{good_name "p_target_type"}} AND {{good_name "p_target_id"}}) IS NOT TRUE THEN
  {{bad_argument "bad name: give a target_type and a target_id of 1 to 128 characters each"}}
END IF;
{{end}}

-- A filter is a name in which NULL matches all.
{{define "check_filter"}}
IF ({{good_name "p_target_type"}} AND {{good_name "p_target_id"}}) IS FALSE THEN
  {{bad_argument "bad name: give a target_type and a target_id of 1 to 128 characters each, or NULL for all"}}
END IF;
{{end}}

{{define "declare_limit"}}DECLARE v_limit BIGINT DEFAULT LEAST(IFNULL(p_max_rows, 2147483647), 2147483647);{{end}}

{{define "check_max_rows"}}
IF p_max_rows < 1 THEN
  {{bad_argument "bad max_rows: give 1 or more, or NULL for all"}}
END IF;
{{end}}

{{define "check_token"}}
IF p_token IS NULL THEN
  {{bad_argument "token is NULL: give the token that came with status ''acquired''"}}
END IF;
{{end}}

{{define "check_ttl"}}
IF (p_ttl_ms BETWEEN 1 AND {{year_ms}}) IS NOT TRUE THEN
  {{bad_argument (print "bad ttl_ms: give 1 to " year_ms " milliseconds (a year)")}}
END IF;
{{end}}

{{define "check_min_hold"}}
IF p_min_hold_ms NOT BETWEEN 0 AND {{year_ms}} THEN
  {{bad_argument (print "bad min_hold_ms: give NULL, or 0 to " year_ms " milliseconds (a year)")}}
END IF;
{{end}}

{{define "check_requester"}}
IF CHAR_LENGTH(p_owner) > 255 OR LENGTH(p_request_id) > 255 THEN
  {{bad_argument "bad owner or request_id: give an owner of at most 255 characters and a request_id of at most 255 bytes"}}
END IF;
{{end}}

{{define "check_tick"}}
IF p_tick_ms < 0 THEN
  {{bad_argument "bad tick_ms: give the scheduled time in epoch milliseconds, or NULL"}}
END IF;
{{end}}

-- A privileged definer writes through read_only. Newer MariaDB has a word there, not a number.
{{define "check_writable"}}
IF CONCAT(@@global.read_only) NOT IN ('0', 'OFF') THEN
  {{raise "31006" "this server is read-only: connect to the primary"}}
END IF;
{{end}}
