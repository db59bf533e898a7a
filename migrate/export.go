package migrate

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mysqldblock/mysql-dblock/internal/installed"
	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

const (
	exportHeader = `-- dblock migration %d, written by "dblock migrate export". Keep this line, and do not edit the rest.` + "\n"
	// timestamp is the style of "goose create". The other is a sequence, as after "goose fix".
	timestamp = "20060102150405"
)

var (
	gooseFile = regexp.MustCompile(`^(\d+)_.*\.(sql|go)$`)
	exported  = regexp.MustCompile(`-- dblock migration (\d+), written by`)
)

// Export adds dblock's migrations to an application's own folder of goose
// migrations, and returns the paths of the files that it wrote. They are numbered
// after the folder's last file, in its style. Those that an earlier Export
// wrote there are left alone, so after an upgrade it adds only the new ones.
//
// The files also record their versions in dblock_migrations, as [Up] does. Their
// Down steps remove nothing, since other applications may use the same database.
func Export(dir string) (written []string, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, failure(err)
	}
	last, has, err := survey(dir)
	if err != nil {
		return nil, failure(err)
	}
	pending := installed.Migrations()[min(has, installed.Latest()):]
	for i, number := range numbersAfter(last, len(pending), time.Now()) {
		_, topic, _ := strings.Cut(pending[i].Name, "_")
		path := filepath.Join(dir, fmt.Sprintf("%s_dblock_%d_%s", number, pending[i].Version, topic))
		// goose passes over the draft's name, so it never meets half a file.
		if err := errors.Join(os.WriteFile(path+".draft", []byte(standalone(pending[i])), 0o644), os.Rename(path+".draft", path)); err != nil {
			_ = os.Remove(path + ".draft")
			return written, failure(err)
		}
		written = append(written, path)
	}
	return written, nil
}

// survey finds the folder's last number, as it is spelt, and the last version of dblock's that it has.
func survey(dir string) (last string, has int64, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return "", 0, err
	}
	last, highest := "00000", int64(0)
	for _, entry := range entries {
		match := gooseFile.FindStringSubmatch(entry.Name())
		if match == nil || entry.IsDir() || strings.HasSuffix(entry.Name(), "_test.go") {
			continue
		}
		number, err := strconv.ParseInt(match[1], 10, 63)
		if err != nil {
			return "", 0, fmt.Errorf("the number of %s is too large to count on from", filepath.Join(dir, entry.Name()))
		}
		if number >= highest {
			last, highest = match[1], number
		}
		text, err := os.ReadFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return "", 0, err
		}
		if ours := exported.FindSubmatch(text); ours != nil {
			version, _ := strconv.ParseInt(string(ours[1]), 10, 64)
			has = max(has, version)
		}
	}
	return last, has, nil
}

func numbersAfter(last string, count int, now time.Time) []string {
	numbers := make([]string, count)
	at, notTime := time.Parse(timestamp, last)
	// They end before now, so that a file that is created next comes after them.
	if recent := now.UTC().Add(-time.Duration(count+1) * time.Second); recent.After(at) {
		at = recent
	}
	previous, _ := strconv.ParseInt(last, 10, 64)
	for i := range numbers {
		if numbers[i] = at.Add(time.Duration(i+1) * time.Second).Format(timestamp); notTime != nil {
			numbers[i] = fmt.Sprintf("%0*d", len(last), previous+int64(i)+1)
		}
	}
	return numbers
}

// standalone is a migration for a pipeline that has a version table of its own, and knows nothing of ours.
func standalone(migration sqltext.Migration) string {
	const newer = "the schema is newer than this file. Delete the files of dblock that goose has not applied, " +
		"and export with the newer release"
	const down = "-- Nothing is removed, since others may use dblock in this database. \"dblock migrate down\" removes it.\n"
	up := slices.Concat(
		[]string{createVersionTable, fmt.Sprintf(recordVersion, 0)},
		refuseIf(versionIs(">", installed.Latest()), newer),
		migration.Guard,
		migration.Statements,
		[]string{fmt.Sprintf(recordVersion, migration.Version)})
	return fmt.Sprintf(exportHeader, migration.Version) + "\n" + sqltext.UpHalf + sqltext.Goose(up) + "\n" + sqltext.DownHalf + down
}
