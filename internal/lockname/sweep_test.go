//go:build slow

package lockname_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/lockname"
	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

// sweep returns the server's weights, in hexadecimal, for each character of the
// planes in which Unicode 5.2 has any but private ones.
func sweep(t *testing.T, db *testdb.Database) map[rune]string {
	db.Run("CREATE TABLE counter (n INT PRIMARY KEY)")
	numbers := make([]string, 512)
	for n := range numbers {
		numbers[n] = fmt.Sprintf("(%d)", n)
	}
	db.Run("INSERT INTO counter VALUES " + strings.Join(numbers, ","))
	rows, err := db.Query(`
		SELECT n, HEX(WEIGHT_STRING(CONVERT(CHAR(n USING utf32) USING utf8mb4) COLLATE utf8mb4_unicode_520_ci))
		  FROM (SELECT a.n * 512 + b.n AS n FROM counter a, counter b WHERE a.n < 384
		        UNION ALL SELECT 917504 + n FROM counter) characters
		 WHERE n NOT BETWEEN 55296 AND 57343`)
	require.NoError(t, err)
	defer func() { require.NoError(t, rows.Close()) }()
	weights := map[rune]string{}
	for rows.Next() {
		var r rune
		var w string
		require.NoError(t, rows.Scan(&r, &w))
		weights[r] = w
	}
	require.NoError(t, rows.Err())
	require.Len(t, weights, 3*65536+512-2048)
	return weights
}

func TestSlowFoldAgreesWithTheServersWeights(t *testing.T) {
	t.Parallel()
	db := testdb.Empty(t)
	weights := sweep(t, db)

	// first has the lowest character with each string of weights.
	first, firstByKey := map[string]rune{}, map[string]rune{}
	var unlike []string
	for r := range rune(0xE0200) {
		w, swept := weights[r]
		if !swept {
			continue
		}
		key := lockname.Fold("job", string(r)+".")
		if _, seen := first[w]; !seen {
			first[w] = r
		}
		if _, seen := firstByKey[key]; !seen {
			firstByKey[key] = r
		}
		if first[w] != firstByKey[key] {
			unlike = append(unlike, fmt.Sprintf("%U is %U to the server and %U to Fold", r, first[w], firstByKey[key]))
		}
	}
	assert.Empty(t, unlike)

	// A character with several weights equals the characters that have one each, as ß does ss.
	var misspelt []string
	for w, r := range first {
		spelt := ""
		for ; len(w) >= 4 && first[w[:4]] != 0; w = w[4:] {
			spelt += string(first[w[:4]])
		}
		if w == "" && !same(string(r), spelt) {
			misspelt = append(misspelt, fmt.Sprintf("%U", r))
		}
	}
	assert.Equal(t, []string{"U+FDFA"}, misspelt, "the difference that Fold documents")

	// Weights say nothing of padding or of neighbours, so ask about whole names too.
	random := rand.New(rand.NewPCG(1, 1))
	alphabet := []rune("aAäesßl· \u00a0\u200b\u00ad\t\u0306ийœo")
	db.Run("CREATE TABLE names (name VARCHAR(8) CHARACTER SET utf8mb4 COLLATE utf8mb4_unicode_520_ci PRIMARY KEY)")
	var names []any
	keys := map[string]bool{}
	for range 5000 {
		name := ""
		for range 1 + random.IntN(4) {
			name += string(alphabet[random.IntN(len(alphabet))])
		}
		names, keys[lockname.Fold("job", name)] = append(names, name), true
	}
	db.Run("INSERT IGNORE INTO names VALUES (?)"+strings.Repeat(",(?)", len(names)-1), names...)
	assert.Equal(t, fmt.Sprint(len(keys)), db.Value("SELECT COUNT(*) FROM names"))
}
