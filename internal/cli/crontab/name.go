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

const (
	defaultType  = "job"
	maxNameChars = 128
)

func splitName(name string) (lockType, id string, err error) {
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
		if strings.TrimSpace(part) == "" || utf8.RuneCountInString(part) > maxNameChars {
			return "", "", fmt.Errorf("write ID or TYPE/ID, each part 1 to %d characters", maxNameChars)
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
func derivedID(expr, command string) string {
	prefix := "command"
	if m := program.FindStringSubmatch(command); m != nil {
		prefix = m[1]
	}
	sum := sha256.Sum256([]byte(expr + "\n" + command))
	return fmt.Sprintf("%s-%x", prefix, sum[:6])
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
