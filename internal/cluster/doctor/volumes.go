package doctor

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

const nearlyFullPercent = 90

// moved reports whether a PV's volume was found, but only on another node than its own.
func (e *exam) moved(pv *corev1.PersistentVolume) bool {
	return len(e.Copies(pv)) > 0 && e.VolumeOf(pv) == nil
}

func (e *exam) checkPVs() {
	for _, pv := range e.BerthPVs() {
		finding := Finding{Object: RefTo(PV, pv), Affects: ClaimRefs(e.BoundClaim(pv))}
		switch {
		case e.moved(pv):
			found := e.Copies(pv)[0]
			finding.Code, finding.What = DiskMoved, fmt.Sprintf("is pinned to %s, and its volume is on %s", objects.PinnedTo(pv), found.Node.Name)
			finding.Why = "Its disk has moved, or its node has a new name."
			finding.Fixes = []Fix{{Advice: "Pin the PV to that node. The claim and the data stay:", Command: shell.Berth("adopt", found.ID)}}
		case e.Vanished(pv):
			pool, _ := e.Home(pv).PoolOf(pv)
			if !pool.Present || pool.Refusals.All != "" {
				continue // The finding is the pool's.
			}
			finding.Code, finding.What = PVWithoutVolume, "has no volume on "+e.Home(pv).Name
			finding.Why = fmt.Sprintf("Pool %q is there, and volume %s is not in it. No pod can mount it.", pool.Name, pv.Spec.CSI.VolumeHandle)
			finding.Fixes = []Fix{
				{Advice: fmt.Sprintf("If you have a copy, put it back at %s and restart the node's driver.", directoryOf(pool.Path, pv.Spec.CSI.VolumeHandle))},
				{Advice: "Otherwise delete the PV:", Command: shell.Kubectl("delete", "pv", pv.Name)},
			}
			if claim := e.BoundClaim(pv); claim != nil {
				finding.Fixes[1] = deleteClaim("To start again with an empty volume, delete the claim and then its pods:", claim)
			}
		default:
			continue
		}
		e.add(finding)
	}
}

func directoryOf(poolPath, volumeID string) string {
	id, _ := volume.ParseID(volumeID)
	return path.Join(poolPath, "volumes", string(id.Key))
}

func (e *exam) checkVolumes() {
	for _, v := range e.Volumes {
		if v.Orphan() {
			e.add(e.explainOrphan(v))
		}
		pool, _ := v.Node.Pool(v.Pool)
		own := filter(v.Problems, func(problem volume.Problem) bool {
			return !slices.ContainsFunc(pool.Problems, func(shared volume.Problem) bool { return shared.Reason == problem.Reason })
		})
		if len(own) > 0 {
			object, claim := e.subject(v)
			e.add(Finding{
				Code: VolumeUnhealthy, Object: object, What: "is unhealthy on " + v.Node.Name, Why: messages(own),
				Fixes: e.remedies(v, claim, own[0].Reason, directoryOf(pool.Path, v.ID)),
			})
		}
	}
}

// subject names a volume as its user would: by its claim, if it has one.
func (e *exam) subject(v *survey.Volume) (Ref, *corev1.PersistentVolumeClaim) {
	if v.PV != nil {
		if claim := e.BoundClaim(v.PV); claim != nil {
			return RefTo(Claim, claim), claim
		}
	}
	return Ref{Kind: Volume, Name: v.ID}, nil
}

func orphanFinding(v *survey.Volume) Finding {
	finding := Finding{
		Code: VolumeWithoutPV, Object: Ref{Kind: Volume, Name: v.ID}, Affects: ClaimRefs(v.Lost),
		What: fmt.Sprintf("takes %s in pool %q on %s, and has no PV", volume.FormatSize(v.Record.Size), v.Pool, v.Node.Name),
		Why:  "Its PV was deleted or released, or the cluster was rebuilt. It may be the only copy of its data.",
		Fixes: []Fix{
			{Advice: "To use the data again:", Command: shell.Berth("adopt", v.ID)},
			{Advice: "To delete the data for good:", Command: shell.Berth("prune", v.ID)},
		},
	}
	if former := v.Record.Claim; v.Lost == nil && former.Name != "" {
		finding.Affects = []Ref{{Kind: Claim, Namespace: former.Namespace, Name: former.Name}}
	}
	return finding
}

func (e *exam) remedies(v *survey.Volume, claim *corev1.PersistentVolumeClaim, reason volume.Reason, directory string) []Fix {
	check := Fix{Advice: "Stop its pod, then check the filesystem, and add --repair to mend it:", Command: shell.Berth("fsck", v.ID)}
	if claim != nil {
		check.Command = shell.Berth("fsck", "-n", claim.Namespace, claim.Name)
	}
	restore := Fix{Advice: fmt.Sprintf("Restore the claim from a snapshot or a backup. What is left of it is in %s on %s.", directory, v.Node.Name)}
	switch reason {
	case volume.FilesystemAborted:
		return []Fix{e.restartPods("If `dmesg` on the node shows no failing disk, restart its pod, which mounts it afresh", claim), check}
	case volume.FilesystemErrors, volume.SuperblockDamaged, volume.ImageShort:
		return []Fix{check, restore}
	case volume.QuotaNotEnforced:
		return []Fix{turnOnQuotas()}
	case volume.ReservationLost:
		return []Fix{e.restartPods("Make sure that the pool has room. The space is reserved again when a pod next mounts the volume", claim)}
	case volume.RecordDamaged:
		return []Fix{{Advice: fmt.Sprintf("Mend %s on %s, with another volume's as the model, and restart the node's driver.",
			path.Join(directory, "record.json"), v.Node.Name)}, restore}
	default:
		return []Fix{restore}
	}
}

func (e *exam) checkFullness() {
	for _, v := range e.Volumes {
		object, claim := e.subject(v)
		if claim == nil || v.Usage == nil || !v.Record.EnforceSize || v.Record.Block() {
			continue
		}
		what := fmt.Sprintf("is %d%% full, with %s left", survey.PercentUsed(v.Usage.Bytes), volume.FormatSize(v.Usage.Bytes.Available))
		switch {
		case survey.PercentUsed(v.Usage.Bytes) >= nearlyFullPercent:
		case survey.PercentUsed(v.Usage.Inodes) >= nearlyFullPercent:
			what = fmt.Sprintf("has used %d of its %d inodes", v.Usage.Inodes.Used, v.Usage.Inodes.Total)
		default:
			continue
		}
		pool, _ := v.Node.Pool(v.Pool)
		fixes := []Fix{freeSpace(), e.relocate(claim, nil)}
		if size := v.Record.Size + min(v.Record.Size, mostOf(pool.Available)); size >= v.Record.Size+volume.MiB {
			fixes = []Fix{resizeClaim("Grow it:", claim, size)}
		}
		e.add(Finding{
			Code: VolumeNearlyFull, Object: object, What: what, Why: "Its size is a hard limit, and writes beyond it fail.",
			Fixes: append(fixes, Fix{Advice: "Delete files in it."}),
		})
	}
}
