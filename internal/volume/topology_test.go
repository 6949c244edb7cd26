package volume_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/berth-csi/berth/internal/volume"
)

// A PV's node affinity holds this value and cannot be changed.
func TestALongNodeNameIsShortenedStably(t *testing.T) {
	assert.Equal(t, strings.Repeat("a", 47)+"-33130504265438", volume.TopologyValue(strings.Repeat("a", 64)))
}

func TestNumberedLongNodeNamesStayApart(t *testing.T) {
	const count = 20000
	values := map[string]bool{}
	for i := range count {
		values[volume.TopologyValue(fmt.Sprintf("%s-%06d", strings.Repeat("a", 60), i))] = true
	}
	assert.Zero(t, count-len(values), "collisions")
}

func FuzzEveryNodeHasAValidLabelValueOfItsOwn(f *testing.F) {
	for _, node := range []string{
		"worker-1", "ip-10-0-0-1.eu-west-1.compute.internal", strings.Repeat("a", 63), strings.Repeat("a.", 126) + "a",
		strings.Repeat("a", 45) + "." + strings.Repeat("b", 40), "-", "nœud", "a\n",
	} {
		f.Add(node)
	}
	f.Fuzz(func(t *testing.T, node string) {
		value := volume.TopologyValue(node)
		require.NotEmpty(t, value)
		require.Empty(t, content.IsLabelValue(value))
		require.Equal(t, node != "" && len(content.IsLabelValue(node)) == 0, value == node)
		require.NotEqual(t, value, volume.TopologyValue(node+"x"))
	})
}
