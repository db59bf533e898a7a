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
func (f Flags) read(from files) (string, error) {
	switch env := strings.TrimSpace(os.Getenv(EnvDSN)); {
	case f.DSN != "" && f.DSNFile != "":
		return "", errors.New("give --dsn or --dsn-file, not both")
	case f.DSN != "":
		return strings.TrimSpace(f.DSN), nil
	case f.DSNFile != "":
		return readDSN(from, f.DSNFile)
	case env != "":
		return env, nil
	}
	return "", errors.New("no database given: set " + EnvDSN + ", or pass --dsn or --dsn-file")
}

func readDSN(from files, path string) (string, error) {
	content, err := from.read(path, dsnLimit)
	if err != nil {
		return "", fmt.Errorf("--dsn-file: %w", err)
	}
	dsn := strings.TrimSpace(string(content))
	if dsn == "" {
		return "", fmt.Errorf("--dsn-file: %s is empty", path)
	}
	if strings.ContainsAny(dsn, "\r\n\x00") {
		return "", fmt.Errorf("--dsn-file: %s must hold the DSN alone, on one line, in UTF-8", path)
	}
	return dsn, nil
}

// Files must be smaller than these, which also end the reading of an endless device.
const (
	dsnLimit = 16 << 10
	pemLimit = 16 << 20 // ample for a bundle of certificates
)

// files reads regular files afresh. It remembers what others held, since a pipe can be read only once.
type files map[string][]byte

// read returns a file's text, as UTF-8 with no byte order mark.
func (f files) read(path string, limit int) ([]byte, error) {
	if content, ok := f[path]; ok {
		return content, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text := transform.NewReader(file, unicode.BOMOverride(transform.Nop))
	content, err := io.ReadAll(io.LimitReader(text, int64(limit)))
	if err != nil {
		return nil, err
	}
	if len(content) == limit {
		return nil, fmt.Errorf("%s is too large: its size must be under %d KiB", path, limit>>10)
	}
	if info, err := file.Stat(); err == nil && !info.Mode().IsRegular() {
		f[path] = content
	}
	return content, nil
}
