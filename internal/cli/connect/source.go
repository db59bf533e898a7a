package connect

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// EnvDSN is the variable that holds the DSN when no flag does.
const EnvDSN = "DBLOCK_DSN"

// read finds the DSN's text. A secret that came from a file often ends in a newline, whichever way it is given.
func (f Flags) read() (string, error) {
	switch env := strings.TrimSpace(os.Getenv(EnvDSN)); {
	case f.DSN != "" && f.DSNFile != "":
		return "", errors.New("give --dsn or --dsn-file, not both")
	case f.DSN != "":
		return strings.TrimSpace(f.DSN), nil
	case f.DSNFile != "":
		return readFile(f.DSNFile)
	case env != "":
		return env, nil
	}
	return "", errors.New("no database given: set " + EnvDSN + ", or pass --dsn or --dsn-file")
}

func readFile(path string) (string, error) {
	const limit = 16 << 10
	file, err := os.Open(path)
	if err != nil {
		return "", fmt.Errorf("--dsn-file: %w", err)
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), limit))
	if err != nil {
		return "", fmt.Errorf("--dsn-file: %w", err)
	}
	dsn := strings.TrimSpace(string(content))
	if dsn == "" {
		return "", fmt.Errorf("--dsn-file: %s is empty", path)
	}
	if len(content) == limit || strings.ContainsAny(dsn, "\r\n\x00") {
		return "", fmt.Errorf("--dsn-file: %s must hold the DSN alone, on one line, in UTF-8", path)
	}
	return dsn, nil
}
