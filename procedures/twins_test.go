package procedures_test

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBatchesWriteTheSameOnMySQL57AsElsewhere(t *testing.T) {
	update := regexp.MustCompile(`(?s)\bUPDATE (?:dblock_cells|config_log_quartz)\b.*?\bSET (.*?)WHERE [^\n]*(.*?);`)
	for _, name := range []string{"account", "claim", "end"} {
		text, err := os.ReadFile("proc_dm_node_" + name + ".sql")
		require.NoError(t, err)
		twins := update.FindAllStringSubmatch(string(text), -1)
		require.Len(t, twins, 2, name)
		require.Equal(t, strings.Fields(twins[0][1]+twins[0][2]), strings.Fields(twins[1][1]+twins[1][2]), name)
	}
}
