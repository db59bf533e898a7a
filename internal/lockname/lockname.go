// Package lockname says when two names are one lock.
//
// The database compares names under utf8mb4_unicode_520_ci. That gives each
// character, whatever its neighbours, its first-level weights in the Unicode
// Collation Algorithm 5.2, and pads the shorter name with spaces. So case,
// accents, width, invisible characters and trailing spaces do not count.
package lockname

import (
	"bytes"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/collate"
	"golang.org/x/text/language"
	"golang.org/x/text/unicode/rangetable"
)

// Fold returns a key that is equal for two names if they are one lock. The key
// is not text, and may change between releases: do not show or store it.
//
// The tests compare it with the server for every character that Unicode 5.2
// gives a meaning. One difference is known: the ligature U+FDFA equals its 18
// characters here, and only the first eight of them on the server, which keeps
// no more weights for one character.
func Fold(targetType, targetID string) string {
	w := weighers.Get().(*weigher)
	defer weighers.Put(w)
	key := append(w.appendPart(nil, targetType), separator...)
	return string(w.appendPart(key, targetID))
}

// Blank reports whether the database takes a type or an ID as empty, and so refuses it:
// it has only spaces, accents and invisible characters.
func Blank(part string) bool { return Fold(part, "") == separator }

// No weight from the collator starts with either of these.
const (
	separator = "\x00\x00"
	ownWeight = "\xff"
)

// The collator's tables are those of Unicode 6.2, so these undo the difference.
var (
	knownToServer = rangetable.Assigned("5.2.0")

	// equalToNoOther has characters that only the collator ignores or takes apart.
	equalToNoOther = rangetable.Merge(
		rangetable.New(0x00AD, 0x0640, 0x07FA, 0x0F3E, 0x0F3F, 0x1680, 0x17B4, 0x17B5, 0x180A, 0x214D),
		&unicode.RangeTable{
			R16: []unicode.Range16{{Lo: 0xAC00, Hi: 0xD7A3, Stride: 1}},   // Hangul syllables
			R32: []unicode.Range32{{Lo: 0x20000, Hi: 0x2A6DF, Stride: 1}}, // CJK Extension B
		})

	// respelt has characters that only the server ignores or takes apart.
	respelt = strings.NewReplacer("\u06DE", "", "\u20A8", "Rs", "\uFDFC", "\u0631\u06CC\u0627\u0644")
)

// weigher is a collator and its scratch space, for one goroutine at a time.
type weigher struct {
	collator *collate.Collator
	buffer   collate.Buffer
	space    []byte
}

var weighers = sync.Pool{New: func() any {
	w := &weigher{collator: collate.New(language.Und, collate.Loose)}
	w.space = bytes.Clone(w.weigh(' '))
	return w
}}

// appendPart appends the weights of text, less those of the spaces that end it.
func (w *weigher) appendPart(key []byte, text string) []byte {
	end := len(key)
	for _, r := range respelt.Replace(text) {
		weights := w.weigh(r)
		key = append(key, weights...)
		if len(weights) > 0 && !bytes.Equal(weights, w.space) {
			end = len(key)
		}
	}
	return key[:end]
}

// weigh returns a character's weights, which are valid until the next call.
func (w *weigher) weigh(r rune) []byte {
	if !unicode.Is(knownToServer, r) || unicode.Is(equalToNoOther, r) {
		return []byte(ownWeight + string(r))
	}
	w.buffer.Reset()
	return w.collator.KeyFromString(&w.buffer, string(r))
}
