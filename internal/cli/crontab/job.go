package crontab

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/mysqldblock/mysql-dblock/dblock/cron"
)

const defaultShell = "/bin/sh"

var (
	trailingSettings = regexp.MustCompile(`[ \t]#[ \t]*` + marker + `[ \t]*[a-z-]+=`)
	userColumn       = regexp.MustCompile(`^(root|nobody|www-data)[ \t]+[^-]`)
	dateFormat       = regexp.MustCompile(`\bdate\b.*\+["']?$`)
)

func (p *parser) readJob(line string) error {
	job := p.pending.job
	p.pending = settings{}

	expr, text, err := splitJob(line)
	if err != nil {
		return err
	}
	job.Line, job.Expr, job.Env = p.line, expr, p.env
	job.Shell = cmp.Or(p.env.get("SHELL"), defaultShell)
	job.Zone = p.zoneOf(expr, job.Zone)
	if job.Schedule, err = cron.Parse(expr, job.Zone); err != nil {
		return fmt.Errorf("%w%s", err, splitHint(expr))
	}
	if job.Schedule.Next(p.options.Now).IsZero() {
		return &cron.Error{Expr: expr, Field: "year", Reason: "its last fire time has passed: change the year, or remove the job"}
	}

	job.Command, job.Stdin = splitInput(text)
	switch {
	case job.Command == "" || job.Command[0] == '#':
		return fmt.Errorf("no command follows the schedule %q: add one, or check that no field is missing", expr)
	case trailingSettings.MatchString(job.Command):
		return errors.New("settings after a command would go to the shell: move them to a comment above the job")
	}

	if job.ID == "" {
		job.Type, job.ID = defaultType, derivedID(expr, text)
		p.warn(p.line, `this job is named %s after its line, so editing the line makes it a new job: `+
			`put "# dblock: name=..." above it`, job.ID)
	}
	if err := p.claimName(job); err != nil {
		return err
	}
	p.warnOfLikelySlips(job)
	p.file.Jobs = append(p.file.Jobs, job)
	return nil
}

// warnOfLikelySlips speaks of lines that are valid but seldom meant as they read.
func (p *parser) warnOfLikelySlips(job Job) {
	if fields := strings.Fields(job.Expr); len(fields) == 6 && fields[5] == "*" && fields[3] != "?" && parses(fields[:5]) {
		p.warn(p.line, `%q has six fields, so the first is seconds: write "?" for the last "*" to confirm that, or remove a field`, job.Expr)
	}
	if m := userColumn.FindStringSubmatch(job.Command); m != nil {
		p.warn(p.line, "%s is taken for the command: unlike /etc/crontab, this file has no user column", m[1])
	}
	if job.Stdin != "" && dateFormat.MatchString(job.Command) {
		p.warn(p.line, `as in cron, the command ends at the first %%: write \%% in the format for date`)
	}
}

// splitInput applies cron's rule for percent signs: the first ends the command,
// the rest are newlines in its input, and \% is a plain one.
func splitInput(text string) (command, stdin string) {
	var out strings.Builder
	for i := 0; i < len(text); i++ {
		switch {
		case text[i] == '%':
			out.WriteByte('\n')
		case text[i] == '\\' && i+1 < len(text):
			i++
			if text[i] != '%' {
				out.WriteByte('\\')
			}
			out.WriteByte(text[i])
		default:
			out.WriteByte(text[i])
		}
	}
	command, stdin, _ = strings.Cut(out.String(), "\n")
	if stdin != "" && !strings.HasSuffix(stdin, "\n") {
		stdin += "\n"
	}
	return command, stdin
}
