package objects

import (
	"fmt"
	"slices"
	"strings"

	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/volume"
)

// Room returns the largest volume of a class that a node's pools would admit now. If they take none
// at any size, refusal says why, with the remedy.
func Room(class volume.Class, pools []report.Pool) (largest int64, refusal string) {
	var refusals []string
	for _, name := range class.Pools {
		i := slices.IndexFunc(pools, func(pool report.Pool) bool { return pool.Name == name })
		switch {
		case i < 0:
			refusals = append(refusals, fmt.Sprintf("there is no pool %q: add it to the chart's pools, or correct the class's pool parameter", name))
		case pools[i].Refusals.For(class) != "":
			refusals = append(refusals, pools[i].Refusals.For(class))
		default:
			largest = max(largest, pools[i].Available)
		}
	}
	if len(refusals) < len(class.Pools) {
		return largest, ""
	}
	return 0, strings.Join(refusals, "; ")
}
