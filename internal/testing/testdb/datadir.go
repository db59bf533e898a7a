package testdb

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
)

// placeArgs tell a server where its own files are, and that its data is in dir.
func (i *Install) placeArgs(dir string) []string {
	args := []string{"--basedir=" + i.Base, "--datadir=" + filepath.Join(dir, "data"), "--tmpdir=" + filepath.Join(dir, "tmp")}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	if _, err := os.Stat(filepath.Join(i.Base, "share", "mysql", "english")); err == nil {
		args = append(args, "--lc-messages-dir="+filepath.Join(i.Base, "share", "mysql"))
	}
	return args
}

// newDataIn gives dir the folders "data" and "tmp" of a new server. Initialising
// takes seconds, so it is done once for each build of a server, and then copied.
func (i *Install) newDataIn(dir string) error {
	pristine := filepath.Join(Root(), ".cache", "data", fmt.Sprintf("%.8x", sha256.Sum256([]byte(i.version))))
	if _, err := os.Stat(pristine); err != nil {
		if err := i.initialise(pristine); err != nil {
			return err
		}
	}
	return os.CopyFS(dir, os.DirFS(pristine))
}

// initialise makes dir appear whole, since the tests of other packages may be doing the same.
func (i *Install) initialise(dir string) (err error) {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	draft, err := os.MkdirTemp(filepath.Dir(dir), "draft-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(draft)) }()
	if err := os.Mkdir(filepath.Join(draft, "tmp"), 0o700); err != nil {
		return err
	}
	args := slices.Concat(i.placeArgs(draft), notDurable, smallRedoLog)
	setup := i.command(i.Server, append(args, "--initialize-insecure")...)
	if i.MariaDB {
		setup = i.Tool("mariadb-install-db", append(args, "--auth-root-authentication-method=normal", "--skip-test-db", "--force")...)
	}
	if output, err := setup.CombinedOutput(); err != nil {
		return fmt.Errorf("initialising %s: %w\n%s", i.Server, err, output)
	}
	// Each copy makes up a server_uuid of its own, which replication needs.
	if err := os.RemoveAll(filepath.Join(draft, "data", "auto.cnf")); err != nil {
		return err
	}
	if err := os.Rename(draft, dir); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
