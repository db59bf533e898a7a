package testdb

import (
	"net"
	"os"
	"os/exec"
	"slices"
)

// Tool prepares a client program, such as mysql or mysqldump, to connect to the
// database. For a server in Docker it is the container's, which sees none of our files.
func (d *Database) Tool(name string, args ...string) *exec.Cmd {
	args = append(slices.Clip(args), "--user="+d.Config.User, d.Config.DBName)
	var cmd *exec.Cmd
	if d.container != "" {
		cmd = exec.Command("docker", append([]string{
			"exec", "--interactive", "--env=MYSQL_PWD", d.container, name, "--no-defaults", "--protocol=tcp", "--host=127.0.0.1",
		}, args...)...)
	} else if host, port, err := net.SplitHostPort(d.Config.Addr); err == nil {
		cmd = LocalTool(name, append([]string{"--protocol=tcp", "--host=" + host, "--port=" + port}, args...)...)
	} else {
		cmd = LocalTool(name, append([]string{"--socket=" + d.Config.Addr}, args...)...)
	}
	cmd.Env = append(cmd.Environ(), "MYSQL_PWD="+d.Config.Passwd)
	return cmd
}

// LocalTool prepares a client program of this machine's, wherever the server runs.
func LocalTool(name string, args ...string) *exec.Cmd {
	install, err := FindInstall(LocalName())
	if err != nil {
		install = &Install{Env: os.Environ()} // the client may be on PATH without a server
	}
	return install.Tool(name, args...)
}

// LocalName is the name for [FindInstall] that goes with [Source].
func LocalName() string {
	if source := Source(); source != "dsn" && source != "docker" {
		return source
	}
	return "local"
}
