package testdb

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// ErrNoServer means that no server is installed or unpacked on this machine.
var ErrNoServer = errors.New("no MySQL or MariaDB server was found")

// Install is a server's programs on this machine.
type Install struct {
	// Server is the path of mysqld or mariadbd, and Base the folder above its own.
	Server, Base string
	MariaDB      bool
	// Env is the environment in which its programs find their libraries.
	Env []string

	version string
}

// Root is the top folder of the checkout.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Join(filepath.Dir(file), "..", "..", "..")
}

// FindInstall finds the server that fetch.sh unpacked under name. The name
// "local" takes the machine's own server, or else any that was unpacked.
func FindInstall(name string) (*Install, error) {
	names := []string{name}
	var folders []string
	if name == "local" {
		folders = append(filepath.SplitList(os.Getenv("PATH")), "/usr/sbin")
		names = []string{"mysql-8.4", "mariadb", "mysql-8.0", "mysql-9", "mariadb-11", "mysql-5.7"}
	}
	for _, name := range names {
		dir := filepath.Join(Root(), ".cache", "servers", name)
		if _, err := os.Stat(filepath.Join(dir, ".complete")); err == nil {
			folders = append(folders, filepath.Join(dir, "bin"), filepath.Join(dir, "usr", "sbin"))
		}
	}
	for _, folder := range folders {
		for _, program := range []string{"mariadbd", "mysqld"} {
			if path, err := exec.LookPath(filepath.Join(folder, program)); err == nil {
				return describe(path)
			}
		}
	}
	return nil, fmt.Errorf("%w for %q: run \"make server\" with the same DBLOCK_TEST_SERVER, or set DBLOCK_TEST_DSN", ErrNoServer, name)
}

func describe(path string) (*Install, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return nil, err
	}
	install := &Install{Server: path, Base: filepath.Dir(filepath.Dir(path)), Env: os.Environ()}
	if install.Base != "/usr" { // Debian's packages, unpacked elsewhere, bring libraries along
		libraries, _ := filepath.Glob(filepath.Join(install.Base, "lib", "*-linux-gnu"))
		install.Env = append(install.Env, "LD_LIBRARY_PATH="+strings.Join(libraries, ":"))
		// The client needs one of these to log in to MySQL 8.4.
		if plugins, _ := filepath.Glob(filepath.Join(install.Base, "lib", "*-linux-gnu", "libmariadb3", "plugin")); len(plugins) > 0 {
			install.Env = append(install.Env, "MARIADB_PLUGIN_DIR="+plugins[0])
		}
	}
	version, err := install.command(path, "--version").CombinedOutput()
	if err != nil {
		return nil, fmt.Errorf("%s does not run: %w: %s", path, err, version)
	}
	install.version = string(version)
	install.MariaDB = strings.Contains(install.version, "MariaDB")
	return install, nil
}

// Tool prepares one of the programs that came with the server, such as mysql or mysqldump.
func (i *Install) Tool(name string, args ...string) *exec.Cmd {
	for _, folder := range []string{"bin", "scripts"} {
		if path, err := exec.LookPath(filepath.Join(i.Base, folder, name)); err == nil {
			return i.command(path, args...)
		}
	}
	return i.command(name, args...)
}

func (i *Install) command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, append([]string{"--no-defaults"}, args...)...)
	cmd.Env = i.Env
	return cmd
}
