package manual

import (
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/mysqldblock/mysql-dblock/internal/testing/testdb"
)

var (
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	codeSpan    = regexp.MustCompile("`[^`\n]*`")
	linkTarget  = regexp.MustCompile(`(?m)(?:\]\(|^\[[^\]^]+\]: +)([^)\s]+)`)
	heading     = regexp.MustCompile(`(?m)^#+ +(.*?) *$`)
	notInAnchor = regexp.MustCompile(`\]\([^)]*\)|[^\pL\pN_ -]`)
)

func TestEveryRelativeLinkLeadsSomewhere(t *testing.T) {
	t.Parallel()
	pages := []string{"README.md", "examples/README.md", "examples/deploy/README.md"}
	docs, err := filepath.Glob(filepath.Join(testdb.Root(), "docs", "*.md"))
	require.NoError(t, err)
	require.NotEmpty(t, docs)
	for _, file := range docs {
		pages = append(pages, "docs/"+filepath.Base(file))
	}

	for _, page := range pages {
		t.Run(page, func(t *testing.T) {
			prose := codeSpan.ReplaceAllString(codeBlock.ReplaceAllString(read(t, page), ""), "")
			for _, link := range captures(linkTarget, prose) {
				assert.NoError(t, follow(page, link), "the link to %s", link)
			}
		})
	}
}

// follow says why a link on a page leads nowhere. It leaves links to other sites alone.
func follow(page, link string) error {
	target, err := url.Parse(link)
	if err != nil || target.IsAbs() {
		return err
	}
	if target.Path != "" {
		page = path.Join(path.Dir(page), target.Path)
	}
	if !filepath.IsLocal(page) {
		return fmt.Errorf("%s is outside the checkout", page)
	}
	file := filepath.Join(testdb.Root(), page)
	if _, err := os.Stat(file); err != nil || target.Fragment == "" || path.Ext(page) != ".md" {
		return err
	}
	text, err := os.ReadFile(file)
	if err == nil && !anchors(string(text))[target.Fragment] {
		return fmt.Errorf("%s has no such heading", page)
	}
	return err
}

// anchors names a page's headings as GitHub does.
func anchors(text string) map[string]bool {
	names := map[string]bool{}
	for _, title := range captures(heading, codeBlock.ReplaceAllString(text, "")) {
		base := strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
		name := base
		for n := 1; names[name]; n++ {
			name = fmt.Sprintf("%s-%d", base, n)
		}
		names[name] = true
	}
	return names
}
