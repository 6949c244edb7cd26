// Package seeded runs property tests that try the same cases every time. Pass -rapid.seed=0 for new ones.
package seeded

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// The command line is parsed after this, and so overrides it.
func init() {
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
}

// Check is rapid.Check with a fixed seed.
func Check(t *testing.T, property func(*rapid.T)) {
	t.Helper()
	rapid.Check(t, property)
}
