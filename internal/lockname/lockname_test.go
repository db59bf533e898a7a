package lockname_test

import (
	"fmt"
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/mysqldblock/mysql-dblock/internal/lockname"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

func TestMain(m *testing.M) { os.Exit(testdb.Main(m)) }

func same(a, b string) bool { return lockname.Fold("job", a) == lockname.Fold("job", b) }

func TestFoldAgreesWithTheLockTable(t *testing.T) {
	t.Parallel()
	db := testdb.Migrated(t)
	pairs := [][2]string{
		{"Müller", "Muller"}, {"Müller", "Mueller"}, {"résumé", "RESUME"}, {"e\u0301", "é"}, {"straße", "strasse"},
		{"a\u200bb", "ab"}, {"a\u00adb", "ab"}, {"a  ", "a"}, {"a\u00a0\u200b\u3000", "a"}, {"a\t", "a"}, {" a", "a"},
		{"a b", "ab"}, {"a-b", "a_b"}, {"a1", "a01"}, {"ｊｏｂ", "job"}, {"🍣", "🍺"}, {"한", "\u1112\u1161\u11ab"},
		{"й", "и"}, {"й", "и\u0306"}, {"l·", "l"}, {"か", "ガ"}, {"ı", "i"}, {"İ", "i"}, {"æ", "ae"}, {"เก", "กเ"},
	}
	for i, pair := range pairs {
		kind := fmt.Sprint(i)
		for _, id := range pair {
			db.Rows("CALL proc_dm_acquire(?, ?, 60000, 'test', NULL)", kind, id)
		}
		locks := db.Value("SELECT COUNT(*) FROM config_log_quartz WHERE target_type = ?", kind)
		assert.Equal(t, locks == "1", same(pair[0], pair[1]), "%+q", pair)
	}
}

func TestBlankNamesAreThoseThatTheProceduresRefuse(t *testing.T) {
	t.Parallel()
	s := testdb.Migrated(t).Session()
	for id, blank := range map[string]bool{
		"": true, "  ": true, "\u200b": true, "\u0301": true, "\u00a0\ufeff\u3000": true, "\x00": true,
		"\u200ba": false, "\t": false, "\u00ad": false, "-": false, "🍣": false,
	} {
		_, err := s.Try("CALL proc_dm_acquire('t', ?, 1, 'test', NULL)", id)
		assert.Equal(t, blank, testdb.Number(err) == 31001, "%+q", id)
		assert.Equal(t, blank, lockname.Blank(id), "%+q", id)
	}
}

func TestTypeAndIDAreFoldedApart(t *testing.T) {
	assert.Equal(t, lockname.Fold("Job ", "A"), lockname.Fold("job", "a"))
	assert.NotEqual(t, lockname.Fold("ab", "c"), lockname.Fold("a", "bc"))
	assert.NotEqual(t, lockname.Fold("a/b", "c"), lockname.Fold("a", "b/c"))
	assert.NotEqual(t, lockname.Fold("a\x00\x00b", "c"), lockname.Fold("a", "b\x00\x00c"))
}

func TestFoldIsSafeForConcurrentUse(t *testing.T) {
	var group sync.WaitGroup
	for i := range 8 {
		group.Go(func() {
			for j := range 200 {
				assert.True(t, same(fmt.Sprint("Résumé", i, j), fmt.Sprint("resume", i, j)))
			}
		})
	}
	group.Wait()
}

func BenchmarkFold(b *testing.B) {
	for b.Loop() {
		lockname.Fold("reports", "backup.sh-0fe6bc34c448")
	}
}
