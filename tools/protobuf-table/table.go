package main

import (
	"log"
	"strings"
)

// A field says how one protobuf field looks in JSON.
type field struct {
	name       string // in JSON
	form       string // of the value, or of each value of a list or map
	message    typeName
	collection string // "list", "map" or ""
	inline     bool   // the message's fields show as fields of its parent
	omitZero   bool   // a zero on the wire is left out
	orNull     bool   // absence from the wire shows as null
}

// A message holds its fields by number.
type message map[int]field

type table map[typeName]message

// merge adds what only an older release has.
func (t table) merge(older table) {
	for name, old := range older {
		if t[name] == nil {
			t[name] = old
			continue
		}
		// A field that only some releases have never shows as null: the others send no null for it.
		for number, f := range t[name] {
			if _, had := old[number]; !had {
				f.orNull = false
				t[name][number] = f
			}
		}
		for number, f := range old {
			if newer, kept := t[name][number]; !kept {
				f.orNull = false
				t[name][number] = f
			} else if ignoringNull(newer) != ignoringNull(f) {
				log.Fatalf("field %d of %v changed from %+v to %+v", number, name, f, newer)
			}
		}
	}
}

// ignoringNull clears what only chooses between null and absence, which mean the same to the API.
func ignoringNull(f field) field {
	f.orNull = false
	f.omitZero = f.omitZero && !strings.HasSuffix(f.form, "Time")
	return f
}
