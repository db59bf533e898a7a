-- proc_dm_now reads the clock that every other procedure decides by.
--
-- Returns one row: now_ms, in epoch milliseconds.
CREATE PROCEDURE proc_dm_now()
NO SQL SQL SECURITY DEFINER
BEGIN
  SELECT {{now_ms}} AS now_ms;
END;
