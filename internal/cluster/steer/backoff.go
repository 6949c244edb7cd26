package steer

import "time"

const (
	firstWait   = time.Second
	longestWait = 30 * time.Second
	// A claim that is still refused is tried again far sooner than this.
	forgetAfter = 10 * time.Minute
)

// attempt is the last time that a claim was steered. csi-provisioner takes the annotation off a
// claim that it refuses at once, so putting it back at once would never end.
type attempt struct {
	// version is the claim's resourceVersion from before it was steered.
	version string
	// wait is how long a refusal of this attempt holds up the next.
	wait      time.Duration
	refusedAt time.Time
}

func (a attempt) next(version string) attempt {
	return attempt{version: version, wait: min(max(2*a.wait, firstWait), longestWait)}
}

func (a attempt) remaining(now time.Time) time.Duration {
	return a.refusedAt.Add(a.wait).Sub(now)
}
