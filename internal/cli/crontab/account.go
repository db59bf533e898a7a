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
	accountName      = regexp.MustCompile(`^\w[\w.@-]*\$?$`)
	optionOrOperator = regexp.MustCompile(`^[12]?[-<>|&;#]`)

	// No cron job runs a program by one of these names, whatever accounts this host has.
	onlyAccounts = strings.Fields("root nobody www-data www wwwrun apache postgres ubuntu ec2-user centos pi vagrant")
	shellWords   = strings.Fields("builtin cd command eval exec export for if set source test time trap until while")
)

// checkAccount checks what follows a schedule in a system crontab.
func (p *parser) checkAccount(account, command string) error {
	const other = "this job is for the account %s, and dblock runs as another and never changes accounts: " +
		"start it as %[1]s, with a file of that account's jobs"
	switch {
	case !accountName.MatchString(account) || command == "":
		return fmt.Errorf("with --system, an account and a command follow the schedule, but here is %q: "+
			"add the account, or leave out --system", account)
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
// host can tell "deploy php task.php" from "nice php task.php", so it is asked.
func (p *parser) refuseAccount(command string) error {
	const cure = "pass --system for a file with an account on each line, such as /etc/crontab"
	word, rest := cutWord(command)
	next := firstWord(rest)
	if !accountName.MatchString(word) || next == "" || optionOrOperator.MatchString(next) {
		return nil
	}
	if !slices.Contains(onlyAccounts, word) {
		commandFollows := p.isProgram(next) || strings.Contains(next, "bin/")
		if !commandFollows || p.isProgram(word) {
			return nil
		}
		if accountID(word) == "" {
			p.warnOnce("program "+word, p.line, "%s is not a program on this host: if it is an account, %s", word, cure)
			return nil
		}
	}
	return fmt.Errorf("%s is an account, not a command: %s; %s", word, cure, commandCure)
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
