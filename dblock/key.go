package dblock

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Key names a lock. Each part is 1 to 128 characters. The database compares
// them ignoring case, accents and trailing spaces.
type Key struct {
	Type string
	ID   string
}

// ParseKey splits a name at its first slash. A name without one has the type "job".
func ParseKey(name string) (Key, error) {
	key := Key{Type: "job", ID: name}
	if kind, id, found := strings.Cut(name, "/"); found {
		key = Key{Type: kind, ID: id}
	}
	return key, key.Validate()
}

// String returns the name as TYPE/ID.
func (k Key) String() string { return k.Type + "/" + k.ID }

// Validate returns an error that wraps [ErrInvalid] if k cannot name a lock.
func (k Key) Validate() error {
	for _, part := range []string{k.Type, k.ID} {
		if !utf8.ValidString(part) || strings.TrimFunc(part, blank) == "" || utf8.RuneCountInString(part) > 128 {
			return fmt.Errorf("%w: the name %.300q needs a type and an ID of 1 to 128 characters of UTF-8 each, "+
				"and more than spaces, accents or invisible characters", ErrInvalid, k.String())
		}
	}
	return nil
}

// blank reports whether r is a space, an invisible character or a bare accent. The database takes a name of those as empty.
func blank(r rune) bool { return unicode.In(r, unicode.Zs, unicode.Cf, unicode.Inherited) }
