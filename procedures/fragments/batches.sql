-- Batches. A scheduler works on up to 64 jobs in one call, and no step of the call needs a transaction.
--
-- SQL has no arrays, and MySQL 5.7 no JSON_TABLE. So each list is a string of p_count cells of one width,
-- and dblock_n, from dblock_cells, walks it. Text is padded with spaces, and a number has 20 digits.

{{define "width list"}}CHAR_LENGTH({{.list}}) DIV NULLIF(p_count, 0){{end}}
{{define "cell list width"}}MID({{.list}}, dblock_n * {{.width}} + 1, {{.width}}){{end}}
{{define "text list width"}}RTRIM({{cell .list .width}}){{end}}
{{define "number list"}}CAST({{cell .list "20"}} AS SIGNED){{end}}
{{define "number_or_null list"}}NULLIF({{number .list}}, -1){{end}}

{{define "declare_batch"}}
DECLARE v_type BIGINT DEFAULT {{width "p_types"}};
DECLARE v_id BIGINT DEFAULT {{width "p_ids"}};
{{end}}

{{define "job_type"}}{{cell "p_types" "v_type"}}{{end}}
{{define "job_id"}}{{cell "p_ids" "v_id"}}{{end}}

{{define "bad_batch"}}
{{bad_argument "bad batch: give a count of 1 to 64, and that many names of 1 to 128 characters a part"}}
{{end}}

{{define "check_batch"}}
IF (p_count BETWEEN 1 AND 64 AND v_type BETWEEN 1 AND 128 AND v_id BETWEEN 1 AND 128) IS NOT TRUE THEN
  {{bad_batch}}
END IF;
{{end}}

-- A set of jobs is a BIGINT UNSIGNED, with a bit for each.
{{define "set_of condition"}}BIT_OR(({{.condition}}) << dblock_n){{end}}
{{define "in_batch"}}dblock_n < p_count{{end}}
{{define "in_set set"}}{{in_batch}} AND {{.set}} >> dblock_n & 1{{end}}

-- The jobs' locks, as l. The key is forced, since a scan would lock every row that it passed.
{{define "lock_of_job"}}l.target_type = {{job_type}} AND l.target_id = {{job_id}}{{end}}

{{define "join_locks"}}
STRAIGHT_JOIN config_log_quartz AS l FORCE INDEX (PRIMARY)
   ON {{lock_of_job}}
{{end}}

-- An UPDATE that waits for one row keeps the others locked, and stalls their renewals. So a SELECT of these
-- finds the rows that nobody has locked first. MySQL 5.7 has no SKIP LOCKED, and waits.
{{define "unlocked_rows condition"}}
FROM (SELECT DISTINCT dblock_n FROM dblock_cells WHERE {{in_batch}}) AS batch -- a copy, which FOR UPDATE does not lock
{{join_locks}}
WHERE {{.condition}}
/*!80001 FOR UPDATE SKIP LOCKED */ /*M!100600 FOR UPDATE SKIP LOCKED */
{{end}}

-- This updates the locks of the jobs in v_open. A join's assignments have no order, so none may read a column that another writes.
-- ROW_COUNT() does not say which rows were won, so read them afterwards.
{{define "update_batch assignments condition"}}
IF VERSION() NOT LIKE '5.%' THEN
  {{begin}}
  /*M!100102 SET STATEMENT sql_safe_updates = OFF FOR */ -- MariaDB takes the walk through the batch for a full scan
  UPDATE dblock_cells FORCE INDEX (PRIMARY)
    {{join_locks}}
     SET {{.assignments}}
   WHERE {{in_set "v_open"}}
     AND {{.condition}};
  {{commit}}
ELSE
  -- The same, row by row: in MySQL 5.7, a join's UPDATE writes garbage to a table whose key is this long.
  BEGIN
    DECLARE dblock_n INT DEFAULT 0;
    WHILE {{in_batch}} DO
      IF {{in_set "v_open"}} THEN
        {{begin}}
        UPDATE config_log_quartz AS l
           SET {{.assignments}}
         WHERE {{lock_of_job}}
           AND {{.condition}};
        {{commit}}
      END IF;
      SET dblock_n = dblock_n + 1;
    END WHILE;
  END;
END IF;
{{end}}
