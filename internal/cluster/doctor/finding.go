package doctor

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Code names a kind of finding, for programs and for docs/troubleshooting.md.
type Code string

// The codes.
const (
	SharedClaim       Code = "SharedClaim"
	ReplicasOnOneNode Code = "ReplicasOnOneNode"

	NodeCordoned Code = "NodeCordoned"
	NodeTainted  Code = "NodeTainted"
	NodeExcluded Code = "NodeExcluded"
	NodeDown     Code = "NodeDown"
	NodeGone     Code = "NodeGone"
	VolumesApart Code = "VolumesApart"

	ImmediateBinding   Code = "ImmediateBinding"
	BadParameter       Code = "BadParameter"
	UnknownProvisioner Code = "UnknownProvisioner"
	UnknownPool        Code = "UnknownPool"

	UnknownClass          Code = "UnknownClass"
	NoClass               Code = "NoClass"
	ReadWriteMany         Code = "ReadWriteMany"
	FitsNowhere           Code = "FitsNowhere"
	SecondClaimDoesNotFit Code = "SecondClaimDoesNotFit"
	NoQuotas              Code = "NoQuotas"
	ClaimMissing          Code = "ClaimMissing"
	ClaimLost             Code = "ClaimLost"
	MoveUnfinished        Code = "MoveUnfinished"
	ResizeStuck           Code = "ResizeStuck"

	DriverMissing           Code = "DriverMissing"
	DriverDown              Code = "DriverDown"
	DriverUnreachable       Code = "DriverUnreachable"
	DriverUnregistered      Code = "DriverUnregistered"
	WrongKubeletDir         Code = "WrongKubeletDir"
	PoolMissing             Code = "PoolMissing"
	PoolUnhealthy           Code = "PoolUnhealthy"
	PoolFull                Code = "PoolFull"
	SnapshotsNotDistributed Code = "SnapshotsNotDistributed"

	VolumeUnhealthy  Code = "VolumeUnhealthy"
	VolumeNearlyFull Code = "VolumeNearlyFull"
	VolumeWithoutPV  Code = "VolumeWithoutPV"
	PVWithoutVolume  Code = "PVWithoutVolume"
	DiskMoved        Code = "DiskMoved"

	ProvisioningFails Code = "ProvisioningFails"
	MountFails        Code = "MountFails"
)

// Kind is kubectl's word for a kind of object.
type Kind string

// The kinds. A Volume is on a disk, and unknown to kubectl.
const (
	Pod         Kind = "pod"
	Claim       Kind = "pvc"
	PV          Kind = "pv"
	Node        Kind = "node"
	Class       Kind = "storageclass"
	StatefulSet Kind = "statefulset"
	Deployment  Kind = "deployment"
	Snapshot    Kind = "volumesnapshot"
	Volume      Kind = "volume"
)

// Ref names an object.
type Ref struct {
	Kind      Kind   `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// RefTo names an object of the given kind.
func RefTo(kind Kind, object metav1.Object) Ref {
	return Ref{Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (r Ref) String() string {
	if r.Namespace == "" {
		return string(r.Kind) + " " + r.Name
	}
	return string(r.Kind) + " " + r.Namespace + "/" + r.Name
}

// ClaimRefs names claims, and passes over nil ones.
func ClaimRefs(claims ...*corev1.PersistentVolumeClaim) []Ref {
	var refs []Ref
	for _, claim := range claims {
		if claim != nil {
			refs = append(refs, RefTo(Claim, claim))
		}
	}
	return refs
}

// Finding is one thing that is wrong.
type Finding struct {
	Code   Code `json:"code"`
	Object Ref  `json:"object"`
	// What completes a sentence that starts with Object.
	What string `json:"what"`
	Why  string `json:"why"`
	// Fixes are alternatives, the least drastic first.
	Fixes []Fix `json:"fixes"`
	// Affects are the claims and snapshots that suffer from it, besides Object.
	Affects []Ref `json:"affects,omitempty"`
}

// Fix is one way out.
type Fix struct {
	Advice  string `json:"advice"`
	Command string `json:"command,omitempty"`
	YAML    string `json:"yaml,omitempty"`
}

// Concerns reports whether the finding is about, or affects, an object that matches.
func (f Finding) Concerns(matches func(Ref) bool) bool {
	return matches(f.Object) || slices.ContainsFunc(f.Affects, matches)
}
