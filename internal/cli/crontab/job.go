package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

const defaultShell = "/bin/sh"

var trailingSettings = regexp.MustCompile(`[ \t]#[ \t]*` + marker + `[ \t]*[a-z-]+=`)

func (p *parser) readJob(line string) error {
	job := p.pending.job
	p.pending, p.idleCronTZ = settings{}, 0
	job.Line, job.Env, job.Shell = p.line, p.env, cmp.Or(p.env.get("SHELL"), defaultShell)

	prefix, fields, text, err := splitJob(line)
	if err != nil {
		return err
	}
	job.Expr = strings.TrimSpace(prefix + " " + strings.Join(fields, " "))
	if err := cmp.Or(checkCommandStart(job.Expr, text), p.parseSchedule(&job, prefix, fields)); err != nil {
		return err
	}
	if p.options.System {
		job.Account, text = cutWord(text)
		err = cmp.Or(p.checkAccount(job.Account, text), checkCommandStart(job.Expr, text))
	} else {
		err = p.refuseAccount(text)
	}
	if err != nil {
		return err
	}
	job.Command, job.Stdin = splitInput(text)
	if trailingSettings.MatchString(job.Command) {
		return errors.New("settings after a command would go to the shell: move them to a comment above the job")
	}

	if job.ID == "" {
		job.Type, job.ID = p.options.Type, derivedID(job, text)
		p.unnamed = append(p.unnamed, len(p.file.Jobs))
	}
	if err := p.claimName(job); err != nil {
		return err
	}
	p.remark(job, fields, text)
	p.file.Jobs = append(p.file.Jobs, job)
	return nil
}

func (p *parser) parseSchedule(job *Job, prefix string, fields []string) (err error) {
	own := job.Zone
	if prefix == "" && own == nil {
		job.Zone = p.defaultZone(job.Expr)
	}
	if job.Schedule, err = cron.Parse(job.Expr, job.Zone); err != nil {
		if last := fields[len(fields)-1]; len(fields) >= 5 && strings.ContainsFunc(last, unicode.IsLetter) {
			return fmt.Errorf("%w (%q was read as a field: check whether a field is missing or, %s)", err, last, commandCure)
		}
		return err
	}
	if job.Zone = job.Schedule.Zone(); own != nil && own.String() != job.Zone.String() {
		return fmt.Errorf("the job has two zones, zone=%s and %s: remove one", own, prefix)
	}
	return nil
}

// remark speaks of lines that are valid but seldom meant as they read.
func (p *parser) remark(job Job, fields []string, text string) {
	if job.Schedule.Next(p.options.Now).IsZero() {
		p.warn(p.line, "the last fire time of %q has passed: change the year, or remove the job", job.Expr)
	}
	if len(fields) == 6 && fields[5] == "*" && fields[3] != "?" && parses(fields[:5]) {
		p.warn(p.line, `%q has six fields, so the first is seconds: write "?" for the last "*" to confirm that, or remove a field`, job.Expr)
	}
	// In "0 0 12 * * fry run", a sixth field may be mistyped. After an account it cannot be.
	word, rest := cutWord(text)
	mayBeSixthField := job.Account == "" && len(fields) == 5 && fields[2] != "*" && rest != ""
	if mayBeSixthField && nearDay.MatchString(word) && !p.isProgram(word) {
		p.warn(p.line, "%s is not a program on this host: if it is a day of week, write one of SUN to SAT", word)
	}
	if strings.ReplaceAll(job.Command, "%", `\%`) != text {
		p.warn(p.line, `as in cron, the command ends at the first %% and the rest is its standard input: write \%% for a percent sign`)
	}
	if strings.Contains(job.Command, "\u00a0") {
		p.warn(p.line, "the command has a no-break space (U+00A0), which the shell does not take for a space")
	}
	note := func(text string) { p.file.Notes = append(p.file.Notes, fmt.Sprintf("%s:%d: %s", p.name, p.line, text)) }
	if days := WeekdayNote(job.Expr); days != "" {
		note(days)
	}
	if strings.Contains(job.Command, `\\`) {
		note(`the shell gets \\ as it is written, as from cronie, though Debian's cron would pass on one backslash`)
	}
}

// splitInput applies cron's rule for percent signs: the first ends the command,
// the rest are newlines in its input, and \% is a plain one.
func splitInput(text string) (command, stdin string) {
	command, stdin, _ = strings.Cut(percentSigns.Replace(text), "\n")
	if stdin != "" && !strings.HasSuffix(stdin, "\n") {
		stdin += "\n"
	}
	return command, stdin
}

var percentSigns = strings.NewReplacer(`\\`, `\\`, `\%`, "%", "%", "\n")
