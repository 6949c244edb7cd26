package wire

import (
	"strings"

	"github.com/container-storage-interface/spec/lib/go/csi"

	"github.com/berth-csi/berth/internal/volume"
)

// Topology is where a node's volumes can be used.
func Topology(node string) *csi.Topology {
	return &csi.Topology{Segments: map[string]string{volume.TopologyKey: volume.TopologyValue(node)}}
}

var severities = map[volume.Severity]csi.VolumeHealthErrorType{
	volume.Degraded:     csi.VolumeHealthErrorType_DEGRADED,
	volume.Inaccessible: csi.VolumeHealthErrorType_INACCESSIBLE,
	volume.DataLoss:     csi.VolumeHealthErrorType_DATA_LOSS,
}

// Health describes a volume's problems.
func Health(id string, problems []volume.Problem) *csi.VolumeHealth {
	health := &csi.VolumeHealth{VolumeId: id}
	for _, problem := range problems {
		health.HealthStatuses = append(health.HealthStatuses, &csi.VolumeHealth_VolumeHealthEntry{
			Status: severities[problem.Severity], Reason: string(problem.Reason), Message: strings.ToValidUTF8(problem.Message, "?"),
		})
	}
	return health
}
