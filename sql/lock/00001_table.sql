-- The table of dblock's lock-only install. The next two files add proc_dm_lock and proc_dm_unlock.
--
-- Run this folder with "goose -table dblock_lock_migrations", or copy the files into your own.
-- One pipeline owns them in a database. Other services install nothing: they only call the procedures.
-- If you have the old recipe's config_log_quartz, use ../00001_tables.sql in place of this file.

-- +goose Up
CREATE TABLE IF NOT EXISTS config_log_quartz (
  -- The old recipe's columns, kept up to date for the queries that read them.
  id_key       VARCHAR(128) NOT NULL,
  target_type  VARCHAR(128) NOT NULL,
  target_id    VARCHAR(128) NOT NULL,
  lock_date    TIMESTAMP NULL DEFAULT NULL,
  expire_date  TIMESTAMP NULL DEFAULT NULL,
  created_by   VARCHAR(128),
  created_date TIMESTAMP NULL DEFAULT NULL,
  updated_by   VARCHAR(128),
  updated_date TIMESTAMP NULL DEFAULT NULL,

  token        BIGINT NOT NULL DEFAULT 0 COMMENT 'Of the latest grant',
  kind         ENUM('classic', 'lease') NOT NULL DEFAULT 'classic',
  grant_state  ENUM('none', 'current', 'released') NOT NULL DEFAULT 'none' COMMENT 'none: never granted, or forced',
  owner        VARCHAR(255),
  request_id   VARBINARY(255),
  granted_at   DATETIME(6) COMMENT 'UTC, as is every column that ends in _at',
  expires_at   DATETIME(6) COMMENT 'Others are kept out until then, by the grant or its minimum hold',
  changed_at   DATETIME(6) COMMENT 'The last grant, renewal or release',
  pause_reason VARCHAR(1024) COMMENT 'NULL unless paused',
  PRIMARY KEY (target_type, target_id)
) ENGINE = InnoDB ROW_FORMAT = DYNAMIC CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci
  COMMENT 'dblock: one row for each lock';

-- This fails if the table was there already and lacks our columns. The error quotes the alias.
SELECT `dblock: adopt the existing table with sql/00001_tables.sql`.grant_state
  FROM config_log_quartz AS `dblock: adopt the existing table with sql/00001_tables.sql` LIMIT 0;

-- +goose Down
-- The table stays, with its rows.
-- goose deletes this version's row without a key.
SET sql_safe_updates = FALSE;
