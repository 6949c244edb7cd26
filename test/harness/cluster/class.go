package cluster

import (
	"crypto/rand"
	"fmt"
	"strings"
)

// Class makes a StorageClass of Berth's until the test ends, and returns its name. Each parameter
// is a line of YAML, such as "pool: bulk".
func (c *Cluster) Class(t T, parameters ...string) string {
	t.Helper()
	name := "test-" + strings.ToLower(rand.Text()[:8])
	c.Apply(t, fmt.Sprintf(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: %s}
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
parameters:
  %s
`, name, strings.Join(parameters, "\n  ")))
	return name
}
