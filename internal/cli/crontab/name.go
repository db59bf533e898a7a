package crontab

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mysqldblock/mysql-dblock/internal/lockname"
)

const maxNameChars = 128

func splitName(name, defaultType string) (lockType, id string, err error) {
	if !utf8.ValidString(name) {
		return "", "", errors.New("it is not valid UTF-8: save the file as UTF-8")
	}
	if strings.ContainsFunc(name, unicode.IsControl) {
		return "", "", fmt.Errorf("%q has a control character: remove it", name)
	}
	lockType, id, found := strings.Cut(name, "/")
	if !found {
		lockType, id = defaultType, name
	}
	for _, part := range []string{lockType, id} {
		if lockname.Blank(part) || utf8.RuneCountInString(part) > maxNameChars {
			return "", "", fmt.Errorf("write ID or TYPE/ID, each part 1 to %d characters, and not only spaces, accents or invisible ones",
				maxNameChars)
		}
	}
	return lockType, id, nil
}

// program finds the file name of the program that a command starts with. It
// passes over plain assignments, and gives up on any other, whose value it
// could mistake for the program: names are shown to all who can read the locks.
var program = regexp.MustCompile(`^(?:\w+=[\w./:,@+=-]*[ \t]+)*(?:[\w.~$/{}-]*/)?(\w[\w.-]{0,39})(?:[ \t;&|<>]|$)`)

// derivedID names a job after its line. Changing how it does so would rename
// users' jobs, and hosts on two versions would then each run them.
func derivedID(job Job, command string) string {
	prefix := "command"
	if m := program.FindStringSubmatch(command); m != nil {
		prefix = m[1]
	}
	sum := sha256.Sum256([]byte(strings.TrimSpace(job.Expr+" "+job.Account) + "\n" + command))
	return fmt.Sprintf("%s-%x", prefix, sum[:6])
}

// warnOfUnnamed says it once, so that it cannot bury the other warnings.
func (p *parser) warnOfUnnamed() {
	if len(p.unnamed) == 0 {
		return
	}
	first, others := p.file.Jobs[p.unnamed[0]], ""
	if len(p.unnamed) > 1 {
		others = fmt.Sprintf(" (%d jobs in this file have no name)", len(p.unnamed))
	}
	p.warn(first.Line, `this job is named %s after its line, so editing the line makes it a new job: `+
		`put "# dblock: name=..." above it%s`, first.ID, others)
}

// claimName refuses a job whose lock an earlier one has.
func (p *parser) claimName(job Job) error {
	key := lockname.Fold(job.Type, job.ID)
	if line, taken := p.lineOfLock[key]; taken {
		return fmt.Errorf(`the job on line %d is also named %s/%s (case, accents and trailing spaces do not count): `+
			`give each a name of its own with "# dblock: name=..."`, line, job.Type, job.ID)
	}
	p.lineOfLock[key] = job.Line
	return nil
}
