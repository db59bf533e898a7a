package daemon

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/mysqldblock/mysql-dblock/dblock"
	"github.com/mysqldblock/mysql-dblock/internal/wire"
)

// scrapeTime is less than the ten seconds that Prometheus waits for.
const scrapeTime = 8 * time.Second

var databaseUp = prometheus.NewDesc("dblock_database_up", "Whether the database answered during this scrape.", nil, nil)

// scrape calls read, and reports in dblock_database_up whether that worked.
func scrape(out chan<- prometheus.Metric, locks *dblock.Client, read func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTime)
	defer cancel()
	err := answers(ctx, locks) // an outage should not make the other metrics late
	if err == nil {
		err = read(ctx)
	}
	out <- prometheus.MustNewConstMetric(databaseUp, prometheus.GaugeValue, oneIf(err == nil))
	return err
}

func answers(ctx context.Context, locks *dblock.Client) error {
	ctx, cancel := context.WithTimeout(ctx, wire.Moment)
	defer cancel()
	_, err := locks.Now(ctx)
	return err
}

// timestamp is in seconds, and 0 for never.
func timestamp(t time.Time) float64 {
	if t.IsZero() {
		return 0
	}
	return float64(t.UnixMilli()) / 1000
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
