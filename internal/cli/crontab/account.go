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

// cutAccount takes the account from what follows a schedule in a system crontab.
func (p *parser) cutAccount(text string) (account, command string, err error) {
	account, command = cutWord(text)
	if !accountName.MatchString(account) || command == "" {
		return "", "", fmt.Errorf("with --system, an account and a command follow the schedule, but here is %q: add the account, or leave out --system", account)
	}
	if p.accountID(account) == strconv.Itoa(os.Geteuid()) {
		return account, command, nil
	}
	err = fmt.Errorf("this job is for the account %s, and dblock runs as another and never changes accounts: "+
		"start it as %[1]s, with a file of that account's jobs", account)
	if p.options.Check {
		p.warn(p.line, "%v", err)
		err = nil
	}
	return account, command, err
}

// refuseAccount stops a system crontab from being read as a user's. Only the
// host can tell "deploy php task.php" from "nice php task.php".
func (p *parser) refuseAccount(command string) error {
	word, rest := cutWord(command)
	next := firstWord(rest)
	if !accountName.MatchString(word) || next == "" || strings.IndexAny(strings.TrimLeft(next, "12"), "-<>|&;#") == 0 {
		return nil
	}
	const cure = "pass --system for a file with an account on each line, such as /etc/crontab"
	refusal := fmt.Errorf("%s is an account, not a command: %s; %s", word, cure, commandCure)
	if slices.Contains(onlyAccounts, word) {
		return refusal
	}
	if !commandStart.MatchString(next) || p.isProgram(word) {
		return nil
	}
	if next == "cd" || slices.Contains(usualAccounts, word) || p.accountID(word) != "" {
		return refusal
	}
	p.warnOnce("program "+word, p.line, "%s is not a program on this host: if it is an account, %s", word, cure)
	return nil
}

// accountID returns "" for an account that this host does not have.
func (p *parser) accountID(name string) string {
	id, known := p.accountIDs[name]
	if !known {
		if account, err := user.Lookup(name); err == nil {
			id = account.Uid
		}
		p.accountIDs[name] = id
	}
	return id
}

func (p *parser) isProgram(name string) bool {
	dirs := slices.Concat(filepath.SplitList(p.env.get("PATH")), filepath.SplitList(os.Getenv("PATH")))
	return slices.Contains(shellWords, name) || slices.ContainsFunc(dirs, func(dir string) bool {
		_, err := exec.LookPath(filepath.Join(dir, name))
		return err == nil
	})
}
