package testdb

import (
	"time"

	"github.com/stretchr/testify/require"
)

// NewYork is a zone with daylight saving, from 2020 to 2037. See [Database.LoadNewYork].
const NewYork = "dblock/New_York"

// LoadNewYork gives the server the zone [NewYork], since a new one has no zone tables.
func (d *Database) LoadNewYork() {
	d.t.Helper()
	s := d.Session("DO GET_LOCK('dblock_zone', 60)")
	defer s.Run("DO RELEASE_LOCK('dblock_zone')")
	if s.Value("SELECT COUNT(*) FROM mysql.time_zone_name WHERE name = ?", NewYork) != "0" {
		return
	}
	zone, err := time.LoadLocation("America/New_York")
	require.NoError(d.t, err)

	s.Run("INSERT INTO mysql.time_zone (use_leap_seconds) VALUES ('N')")
	id := s.Value("SELECT LAST_INSERT_ID()")
	s.Run("INSERT INTO mysql.time_zone_transition_type VALUES (?, 0, -18000, 0, 'EST'), (?, 1, -14400, 1, 'EDT')", id, id)
	for year := 2020; year <= 2037; year++ {
		spring, autumn := time.Date(year, time.July, 1, 0, 0, 0, 0, zone).ZoneBounds()
		s.Run("INSERT INTO mysql.time_zone_transition VALUES (?, ?, 1), (?, ?, 0)", id, spring.Unix(), id, autumn.Unix())
	}
	s.Run("INSERT INTO mysql.time_zone_name VALUES (?, ?)", NewYork, id)
}
