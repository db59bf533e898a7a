// Package cron parses cron expressions and computes their fire times.
//
// It reads these forms:
//
//	*/5 9-17 * * 1-5       Unix: five fields, 0 and 7 are Sunday
//	0 15 10 ? * 6L 2030    Quartz: seconds first, an optional year, 1 is Sunday
//	0 0 9 * * MON-FRI      Spring: six fields without "?", weekdays by name
//	*/5 * * * * * *        supercronic: the same, and a year
//	@daily                 also @yearly, @annually, @monthly, @weekly, @midnight, @hourly
//	@every 90s             counted from the Unix epoch, so that all nodes agree
//
// Any of them may start with a zone: CRON_TZ=Asia/Tokyo 30 4 * * *.
//
// # Daylight saving
//
// There is one rule, that of Debian's cron. A schedule with "*" or an open step
// (0/15) in its minute or hour field follows the clock as it reads: it loses
// the times in a gap and fires in both passes of a repeated hour. Any other
// schedule has fixed times: those in a gap fire once, at the jump, and a
// repeated one fires on its first pass only.
//
// # Why not a library
//
// A tick runs once in a cluster only if every node computes the same ticks,
// whenever it asks. The Go libraries that we compared with Quartz each refuse
// or silently misread some of its expressions, and near a clock change the two
// that come closest give a next tick that depends on when they are asked. Here
// the ticks are a function of the expression and the zone alone.
//
// The package embeds the time zone database, which [time.LoadLocation] uses on
// a host that has none.
package cron

import _ "time/tzdata" // Minimal containers have no zone files.
