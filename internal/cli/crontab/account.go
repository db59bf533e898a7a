package crontab

import (
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A system crontab has an account between each schedule and its command.

var (
	accountName = regexp.MustCompile(`^\w[\w.@-]*\$?$`)

	// No cron job runs a program by one of these names.
	onlyAccounts = strings.Fields("root nobody www-data www wwwrun apache postgres ubuntu ec2-user centos pi vagrant")
	// A script may have one of these names.
	usualAccounts = strings.Fields("admin app appuser deploy deployer forge jenkins user web")
	shellWords    = strings.Fields("builtin cd command eval exec export for if set source test time trap until while")

	commandStart = regexp.MustCompile(`^(cd|if|test|\[|\(.*|run-parts|(php|python)[\d.]*|(ba)?sh|perl|ruby|node|java|` +
		`curl|wget|find|flock|nice|env|sleep|echo|.*/s?bin/.+|.+\.sh)$`)
)

// checkAccount checks what follows a schedule in a system crontab.
func (p *parser) checkAccount(account, command string) error {
	const other = "this job is for the account %s, and dblock runs as another and never changes accounts: " +
		"start it as %[1]s, with a file of that account's jobs"
	switch {
	case !accountName.MatchString(account) || command == "":
		return fmt.Errorf("with --system, an account and a command follow the schedule, but here is %q: add the account, or leave out --system", account)
	case account == p.ownAccount || accountID(account) == strconv.Itoa(os.Geteuid()):
		p.ownAccount = account
	case p.options.Check:
		p.warn(p.line, other, account)
	default:
		return fmt.Errorf(other, account)
	}
	return nil
}

// refuseAccount stops a system crontab from being read as a user's. Only the
// host can tell "deploy php task.php" from "nice php task.php".
func (p *parser) refuseAccount(command string) error {
	word, rest := cutWord(command)
	const cure = "pass --system for a file with an account on each line, such as /etc/crontab"
	switch next, certain := firstWord(rest), slices.Contains(onlyAccounts, word); {
	case !accountName.MatchString(word) || next == "" || strings.IndexAny(strings.TrimLeft(next, "12"), "-<>|&;#") == 0:
	case !certain && (!commandStart.MatchString(next) || p.isProgram(word)):
	case certain || next == "cd" || slices.Contains(usualAccounts, word) || accountID(word) != "":
		return fmt.Errorf("%s is an account, not a command: %s; %s", word, cure, commandCure)
	default:
		p.warnOnce("program "+word, p.line, "%s is not a program on this host: if it is an account, %s", word, cure)
	}
	return nil
}

// accountID returns "" for an account that this host does not have.
func accountID(name string) string {
	if account, err := user.Lookup(name); err == nil {
		return account.Uid
	}
	return ""
}

func (p *parser) isProgram(name string) bool {
	dirs := slices.Concat(filepath.SplitList(p.env.get("PATH")), filepath.SplitList(os.Getenv("PATH")))
	return slices.Contains(shellWords, name) || slices.ContainsFunc(dirs, func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, name))
		return err == nil
	})
}
