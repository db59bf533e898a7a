package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/mysqldblock/mysql-dblock/internal/sqltext"
)

// A fragment is a template whose title is its name and then its parameters. It is called as a function:
//
//	{{define "epoch_ms time"}} ... {{.time}} ... {{end}}
//	{{epoch_ms "expires_at"}}
var titles = regexp.MustCompile(`\{\{define "([^"]+)"\}\}`)

// These bracket a fragment's text until it has been aligned.
const fragmentStart, fragmentEnd = '\x02', '\x03'

// readProcedures returns each CREATE statement by name, with its fragments written out.
func readProcedures(folder string) (map[string]string, error) {
	shared, err := readFiles(filepath.Join(folder, "fragments"))
	if err != nil {
		return nil, err
	}
	files, err := readFiles(folder)
	if err != nil {
		return nil, err
	}
	procedures := map[string]string{}
	for name, text := range files {
		// After its END, a file may define fragments of its own.
		body, own, found := strings.Cut(text, "\nEND;\n")
		if !found || sqltext.Creates(body) != name {
			return nil, fmt.Errorf("%s.sql needs a line that starts with CREATE PROCEDURE %[1]s, and one that is END;", name)
		}
		shared["the foot of "+name] = own
		if procedures[name], err = expand(name, body+"\nEND", shared); err != nil {
			return nil, err
		}
		delete(shared, "the foot of "+name)
	}
	return procedures, nil
}

// readFiles returns the text of each SQL file in folder, by its name without the extension.
func readFiles(folder string) (map[string]string, error) {
	paths, err := filepath.Glob(filepath.Join(folder, "*.sql"))
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		files[strings.TrimSuffix(filepath.Base(path), ".sql")] = string(text)
	}
	return files, nil
}

// expand writes out the fragments in a procedure's body. In any of them, {{procedure}} is its name.
func expand(name, body string, definitions map[string]string) (string, error) {
	root := template.New(name).Option("missingkey=error")
	functions := template.FuncMap{"procedure": func() string { return name }}
	for file, text := range definitions {
		for _, title := range titles.FindAllStringSubmatch(text, -1) {
			fragment, _, _ := strings.Cut(title[1], " ")
			if functions[fragment] != nil {
				return "", fmt.Errorf("%s: the fragment %s is defined twice", file, fragment)
			}
			functions[fragment] = function(root, title[1])
		}
	}
	root.Funcs(functions)
	for file, text := range definitions {
		if _, err := root.New(file + ".sql").Parse(text); err != nil {
			return "", err
		}
	}
	if _, err := root.Parse(body); err != nil {
		return "", err
	}
	var text strings.Builder
	err := root.Execute(&text, nil)
	return align(text.String()), err
}

// function makes a fragment callable.
func function(root *template.Template, title string) func(...string) (string, error) {
	parameters := strings.Fields(title)[1:]
	return func(arguments ...string) (string, error) {
		if len(arguments) != len(parameters) {
			return "", fmt.Errorf("%q got %d arguments", title, len(arguments))
		}
		values := map[string]string{}
		for i, parameter := range parameters {
			values[parameter] = arguments[i]
		}
		var text strings.Builder
		err := root.ExecuteTemplate(&text, title, values)
		return string(fragmentStart) + strings.TrimSpace(text.String()) + string(fragmentEnd), err
	}
}

// align indents the later lines of each fragment to the column in which its first one starts.
func align(text string) string {
	var lines []string
	var line []rune
	margins := []int{0}
	for _, r := range text + "\n" {
		switch r {
		case fragmentStart:
			margins = append(margins, len(line))
		case fragmentEnd:
			margins = margins[:len(margins)-1]
		case '\n':
			lines = append(lines, strings.TrimRight(string(line), " "))
			line = []rune(strings.Repeat(" ", margins[len(margins)-1]))
		default:
			line = append(line, r)
		}
	}
	return strings.Join(lines, "\n")
}
