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
	const limit = 16 << 10
	content, err := from.read(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	if err != nil {
		return "", fmt.Errorf("--dsn-file: %w", err)
	}
	dsn := strings.TrimSpace(string(content))
	if dsn == "" {
		return "", fmt.Errorf("--dsn-file: %s is empty", path)
	}
	if len(content) >= limit || strings.ContainsAny(dsn, "\r\n\x00") {
		return "", fmt.Errorf("--dsn-file: %s must hold the DSN alone, on one line, in UTF-8", path)
	}
	return dsn, nil
}

// maxFile is ample for a bundle of certificates, and ends the reading of an endless device.
const maxFile = 16 << 20

// files reads regular files afresh. It remembers what others held, since a pipe can be read only once.
type files map[string][]byte

func (f files) read(path string) ([]byte, error) {
	if content, ok := f[path]; ok {
		return content, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	content, err := io.ReadAll(io.LimitReader(file, maxFile))
	if info, failed := file.Stat(); err == nil && failed == nil && !info.Mode().IsRegular() {
		f[path] = content
	}
	return content, err
}
