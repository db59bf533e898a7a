package main

import (
	"context"
	"errors"
)

// The thinnest procedures check nothing, and answer with one number. No lock that is a procedure can be faster.
var thinProcedures = []string{
	`CREATE PROCEDURE thin_lock(p_name VARCHAR(64)) BEGIN
	   UPDATE bare SET until = UTC_TIMESTAMP(6) + INTERVAL 1 MINUTE WHERE name = p_name AND until <= UTC_TIMESTAMP(6);
	   SELECT ROW_COUNT();
	 END`,
	`CREATE PROCEDURE thin_unlock(p_name VARCHAR(64)) BEGIN
	   UPDATE bare SET until = UTC_TIMESTAMP(6) WHERE name = p_name;
	   SELECT ROW_COUNT();
	 END`,
	`CREATE PROCEDURE thin_held(p_name VARCHAR(64)) SELECT until > UTC_TIMESTAMP(6) FROM bare WHERE name = p_name`,
}

func prepareThinnest(s *site, _ int) (operation, error) {
	db, _, err := s.database(append(bareTable, thinProcedures...)...)
	return func(ctx context.Context, name string) error {
		return errors.Join(answersYes(db.QueryRowContext(ctx, "CALL thin_lock('"+name+"')")),
			answersYes(db.QueryRowContext(ctx, "CALL thin_unlock('"+name+"')")))
	}, err
}

func prepareThinRefusal(s *site, _ int) (operation, error) {
	db, _, err := s.database(append(bareTable, thinProcedures...)...)
	return func(ctx context.Context, _ string) error {
		return answersYes(db.QueryRowContext(ctx, "CALL thin_held('held')"))
	}, err
}

const strippedName = `p_type VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci,
	p_id VARCHAR(128) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci`

// The stripped procedures stand in for dblock's, to show what tuning those could gain at most. They keep
// the arguments, the result columns, the token, and the plain read that spares a refusal the row lock.
// They know no bad argument, replica, transaction, retry, pause, run, classic lock or mirror.
var strippedProcedures = []string{
	`DROP PROCEDURE proc_dm_acquire`,
	`DROP PROCEDURE proc_dm_release`,
	`CREATE PROCEDURE proc_dm_acquire(` + strippedName + `, p_ttl_ms BIGINT, p_owner VARCHAR(255), p_request_id VARBINARY(255)) BEGIN
	   DECLARE v_token BIGINT;
	   DECLARE v_until DATETIME(6);
	   SELECT token, expires_at INTO v_token, v_until FROM config_log_quartz WHERE target_type = p_type AND target_id = p_id;
	   IF v_until > UTC_TIMESTAMP(6) THEN
	     SELECT 'held' AS status, NULL AS token, p_ttl_ms AS expires_ms, p_owner AS owner, 0 AS now_ms;
	   ELSE
	     UPDATE config_log_quartz SET token = token + 1, owner = p_owner, expires_at = UTC_TIMESTAMP(6) + INTERVAL p_ttl_ms * 1000 MICROSECOND
	      WHERE target_type = p_type AND target_id = p_id AND token = v_token;
	     SELECT IF(ROW_COUNT() = 1, 'acquired', 'held') AS status, v_token + 1 AS token, p_ttl_ms AS expires_ms, p_owner AS owner, 0 AS now_ms;
	   END IF;
	 END`,
	`CREATE PROCEDURE proc_dm_release(` + strippedName + `, p_token BIGINT, p_min_hold_ms BIGINT) BEGIN
	   UPDATE config_log_quartz SET expires_at = DATE '1970-01-01' WHERE target_type = p_type AND target_id = p_id AND token = p_token;
	   SELECT IF(ROW_COUNT() = 1, 'released', 'lost') AS status;
	 END`,
}
