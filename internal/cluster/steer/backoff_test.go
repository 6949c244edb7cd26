package steer

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachRefusalDoublesTheWaitUpToALimit(t *testing.T) {
	now := time.Unix(1e9, 0)
	var last attempt
	for _, seconds := range []int{1, 2, 4, 8, 16, 30, 30} {
		wait := time.Duration(seconds) * time.Second
		last = last.next("1")
		assert.Zero(t, last.refusedAt, "a new attempt has not been refused")
		last.refusedAt = now
		assert.Equal(t, wait, last.remaining(now))
		now = now.Add(wait)
		assert.Zero(t, last.remaining(now))
	}
}
