package steer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachRefusalDoublesTheWaitUpToALimit(t *testing.T) {
	now := time.Unix(1e9, 0)
	var last attempt
	for _, seconds := range []time.Duration{1, 2, 4, 8, 16, 30, 30} {
		last = last.next("1")
		assert.Zero(t, last.refusedAt, "a new attempt has not been refused")
		last.refusedAt = now
		assert.Equal(t, seconds*time.Second, last.remaining(now))
		now = now.Add(seconds * time.Second)
		assert.Zero(t, last.remaining(now))
	}
}
