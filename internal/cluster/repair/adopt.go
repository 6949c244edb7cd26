package repair

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
	"github.com/berth-csi/berth/internal/volume"
)

// Choice names a volume to adopt, and perhaps another claim than the one it was made for.
type Choice struct {
	Volume string
	Claim  types.NamespacedName
}

// AdoptOptions say what to adopt. The zero value takes every volume that lacks a PV on its node.
type AdoptOptions struct {
	Choices []Choice
	// Node and Namespace, if set, narrow the search. Namespace is that of the volume's former claim.
	Node, Namespace string
	// Class, if set, is the class of a PV whose claim does not exist yet.
	Class string
}

// adoption is one volume and the claim that it is to be bound to.
type adoption struct {
	*survey.Volume
	claimName types.NamespacedName
	// claim is nil if it does not exist yet.
	claim *corev1.PersistentVolumeClaim
}

// Adopt plans PVs for volumes that have none, or whose disk has moved to another node.
// It deletes no claim and no data.
func Adopt(cluster *remote.Cluster, picture *survey.Survey, options AdoptOptions) (*Plan, error) {
	if err := checkNode(picture, options.Node); err != nil {
		return nil, err
	}
	if class := picture.Class(options.Class); options.Class != "" && (class == nil || class.Provisioner != volume.DriverName) {
		return nil, fmt.Errorf("%q is not one of Berth's classes: see `%s`", options.Class, shell.Kubectl("get", "storageclasses"))
	}
	a := &adopter{Plan: &Plan{}, cluster: cluster, picture: picture, options: options}
	choose := a.chosen
	if len(options.Choices) == 0 {
		choose = a.everything
	}
	adoptions, err := choose()
	if err != nil {
		return nil, err
	}
	a.indexRivals(adoptions)
	for _, one := range adoptions {
		if err := a.plan(one); err != nil {
			a.Refuse("volume %s: %v", one.Describe(), err)
		}
	}
	return a.Plan, nil
}

type adopter struct {
	*Plan
	cluster *remote.Cluster
	picture *survey.Survey
	options AdoptOptions
	// rivals are the volumes that want each claim, and reserved the PVs that already wait for it.
	rivals   map[types.NamespacedName][]*survey.Volume
	reserved map[types.NamespacedName]*corev1.PersistentVolume
	pvNames  map[string]bool
	// handles counts the PVs of each volume ID.
	handles map[string]int
}

// checkAllSeen keeps an older volume from being taken because a newer one is out of sight.
func (a *adopter) checkAllSeen() error {
	present := map[volume.PoolID]bool{}
	for _, node := range a.picture.Nodes {
		for _, pool := range node.Pools() {
			present[pool.ID] = present[pool.ID] || pool.Present
		}
	}
	for _, node := range a.picture.Nodes {
		var unseen error
		if node.Driver != nil && node.Report == nil {
			unseen = fmt.Errorf("it did not answer: %w", node.Silence)
		}
		for _, pool := range node.Pools() {
			if pool.ID == "" {
				a.Note("Pool %s on %s has never been seen. If it has a disk, mount that first.", pool.Name, node.Name)
			} else if !present[pool.ID] {
				unseen = fmt.Errorf("it cannot read pool %s", pool.Name)
			}
		}
		if unseen != nil && node.Ready() && a.options.Node == "" {
			return fmt.Errorf("node %s may hold a newer volume for the same claim, and %w: see to that, or name the volumes or a --node", node.Name, unseen)
		} else if unseen != nil {
			a.Note("Volumes on %s were not seen, because %v.", node.Name, unseen)
		}
	}
	return nil
}

func (a *adopter) everything() ([]adoption, error) {
	if err := a.checkAllSeen(); err != nil {
		return nil, err
	}
	var adoptions []adoption
	for _, v := range a.picture.Volumes {
		one := a.adoptionOf(v, types.NamespacedName{})
		wanted := (a.options.Node == "" || v.Node == a.picture.Node(a.options.Node)) &&
			(a.options.Namespace == "" || one.claimName.Namespace == a.options.Namespace)
		if wanted && (v.Orphan() || a.moved(v) || a.bound(v) && v.Transit == "" && one.misrecorded()) {
			adoptions = append(adoptions, one)
		}
	}
	return adoptions, nil
}

func (a *adopter) chosen() ([]adoption, error) {
	var adoptions []adoption
	for _, choice := range a.options.Choices {
		v, err := a.picture.Find(choice.Volume, a.options.Node)
		switch {
		case err != nil:
			return nil, err
		case v == nil:
			return nil, noSuchVolume(choice.Volume)
		case slices.ContainsFunc(adoptions, func(one adoption) bool { return one.Volume == v }):
			return nil, fmt.Errorf("volume %s is named twice: name it once", choice.Volume)
		}
		adoptions = append(adoptions, a.adoptionOf(v, choice.Claim))
	}
	return adoptions, nil
}

func (a *adopter) moved(v *survey.Volume) bool { return v.PV != nil && a.picture.Home(v.PV) != v.Node }

func (a *adopter) bound(v *survey.Volume) bool {
	return v.PV != nil && a.picture.BoundClaim(v.PV) != nil
}

// misrecorded reports whether the next rebuild would give the volume to another claim.
func (one adoption) misrecorded() bool {
	return one.Record.Backend != "" && types.NamespacedName(one.Record.Claim) != one.claimName
}

// adoptionOf prefers what the cluster says of a volume to its record.
func (a *adopter) adoptionOf(v *survey.Volume, chosen types.NamespacedName) adoption {
	name := types.NamespacedName(v.Record.Claim)
	switch {
	case v.PV != nil && v.PV.Spec.ClaimRef != nil:
		name = types.NamespacedName{Namespace: v.PV.Spec.ClaimRef.Namespace, Name: v.PV.Spec.ClaimRef.Name}
	case v.Lost != nil:
		name = survey.NameOf(v.Lost)
	}
	if chosen.Name != "" {
		name = types.NamespacedName{Namespace: cmp.Or(chosen.Namespace, a.options.Namespace, name.Namespace), Name: chosen.Name}
	}
	return adoption{Volume: v, claimName: name, claim: a.picture.Claim(name.Namespace, name.Name)}
}

func (a *adopter) indexRivals(adoptions []adoption) {
	// Only naming a volume chooses it over one that a filter hides, or whose PV is Released.
	if len(a.options.Choices) == 0 {
		adoptions = nil
		for _, v := range a.picture.Volumes {
			adoptions = append(adoptions, a.adoptionOf(v, types.NamespacedName{}))
		}
	}
	a.rivals = map[types.NamespacedName][]*survey.Volume{}
	for _, one := range adoptions {
		if !a.bound(one.Volume) && Superseded(a.picture, one.Volume) == nil {
			a.rivals[one.claimName] = append(a.rivals[one.claimName], one.Volume)
		}
	}
	a.handles = map[string]int{}
	for _, pv := range a.picture.BerthPVs() {
		a.handles[pv.Spec.CSI.VolumeHandle]++
	}
	a.reserved, a.pvNames = map[types.NamespacedName]*corev1.PersistentVolume{}, map[string]bool{}
	for _, pv := range a.picture.PVs {
		a.pvNames[pv.Name] = true
		if ref := pv.Spec.ClaimRef; ref != nil && ref.UID == "" {
			a.reserved[types.NamespacedName{Namespace: ref.Namespace, Name: ref.Name}] = pv
		}
	}
}

func (a *adopter) plan(one adoption) error {
	if one.PV != nil && !a.moved(one.Volume) && one.PV.DeletionTimestamp == nil && a.keptFor(one) {
		a.record(one)
		return nil
	}
	if err := cmp.Or(a.checkVolume(one), a.checkLeftover(one)); err != nil {
		return err
	}
	if err := a.checkClaim(one); err != nil {
		return err
	}
	pv, err := a.newPV(one)
	if err != nil {
		return err
	}
	a.Unmark(a.cluster, one.Volume)
	a.record(one)
	a.addSteps(one, pv)
	return nil
}

// record comes before the PV, so that a run that is cut short is finished for the same claim.
func (a *adopter) record(one adoption) {
	if !one.misrecorded() {
		return
	}
	a.Add(func(ctx context.Context) error {
		recorded := func(after *report.Node) bool {
			v := reported(after, one.ID)
			return v != nil && types.NamespacedName(v.Record.Claim) == one.claimName
		}
		return tell(ctx, a.cluster, one.Node, recorded, "set-claim", one.ID, one.claimName.String())
	}, "Record on %s that volume %s belongs to claim %s", one.Node.Name, one.ID, one.claimName)
}

// keptFor reports whether the volume's PV is bound to the claim already, or waits for it.
func (a *adopter) keptFor(one adoption) bool {
	ref := one.PV.Spec.ClaimRef
	return a.reserved[one.claimName] == one.PV || ref != nil && one.claim != nil && ref.UID == one.claim.UID
}

func (a *adopter) checkVolume(one adoption) error {
	bound := one.Lost
	if one.PV != nil {
		bound = a.picture.BoundClaim(one.PV)
	}
	switch {
	case one.Transit != "":
		return fmt.Errorf("it %s", one.Transit)
	case one.Record.Backend == "":
		return fmt.Errorf("its record is damaged: see `%s`", shell.Berth("doctor"))
	case a.handles[one.ID] > 1:
		return errors.New("more than one PV has it as its handle: set the wrong one to Retain and delete it")
	case bound != nil && bound != one.claim:
		return fmt.Errorf("it belongs to claim %s, and only that claim can have it", survey.NameOf(bound))
	case one.InUse && bound == nil:
		return fmt.Errorf("it is still mounted on %s: stop the pod that uses it, or restart the node", one.Node.Name)
	case one.PV == nil:
		return nil
	case len(a.picture.Copies(one.PV)) > 1:
		return errors.New("more than one node has it, so a disk was cloned: take one of the copies out")
	case bound == nil && one.PV.Spec.PersistentVolumeReclaimPolicy != corev1.PersistentVolumeReclaimRetain && !a.moved(one.Volume):
		return fmt.Errorf("its PV %s is not set to Retain, and is about to be deleted", one.PV.Name)
	}
	if home := a.picture.Home(one.PV); home != nil && home.Ready() && home.Driver != nil && home.Report == nil {
		return fmt.Errorf("its PV is pinned to %s, which cannot confirm that the disk has left it: %w", home.Name, home.Silence)
	}
	return nil
}

func (a *adopter) checkClaim(one adoption) error {
	elsewhere := "`" + shell.Berth("adopt", one.ID+"=NAMESPACE/CLAIM") + "`"
	if len(validation.IsDNS1123Label(one.claimName.Namespace))+len(validation.IsDNS1123Subdomain(one.claimName.Name)) > 0 {
		return fmt.Errorf("%q is not the namespace and name of a claim: give one with %s", one.claimName, elsewhere)
	}
	if one.claim != nil {
		if other := a.picture.PV(one.claim.Spec.VolumeName); other != nil && other != one.PV {
			return fmt.Errorf("claim %s is bound to PV %s, and adopt never replaces a bound claim: delete that claim first, or pick another name with %s",
				one.claimName, other.Name, elsewhere)
		}
	}
	if other := a.reserved[one.claimName]; other != nil && other != one.PV {
		return fmt.Errorf("PV %s already waits for claim %s: delete that PV first, or pick another name with %s", other.Name, one.claimName, elsewhere)
	}
	if rivals := a.rivals[one.claimName]; len(rivals) > 1 && !a.bound(one.Volume) {
		var ids []string
		for _, rival := range rivals {
			ids = append(ids, fmt.Sprintf("%s on %s (created %s)", rival.ID, rival.Node.Name, rival.Record.Created.Format("2006-01-02 15:04:05 MST")))
		}
		return fmt.Errorf("claim %s could be %s, and adopt does not choose: name one, as in `%s`",
			one.claimName, strings.Join(ids, " or "), shell.Berth("adopt", one.ID))
	}
	if one.claim != nil {
		return checkFit(one)
	}
	return nil
}

// checkFit refuses a claim that would not bind to the volume, and so would get a new, empty one.
func checkFit(one adoption) error {
	claim := one.claim
	block := claim.Spec.VolumeMode != nil && *claim.Spec.VolumeMode == corev1.PersistentVolumeBlock
	switch {
	case claim.DeletionTimestamp != nil:
		return fmt.Errorf("claim %s is being deleted: try again when it is gone", one.claimName)
	case block != one.Record.Block():
		return fmt.Errorf("it is a %s volume, which the volumeMode of claim %s does not allow: create the claim again", one.Record.Describe(), one.claimName)
	case claim.Status.Phase == corev1.ClaimPending && objects.RequestedSize(claim) > one.Record.Size:
		return fmt.Errorf("it has %s and claim %s asks for more: create the claim again with that size, and grow it afterwards",
			volume.FormatSize(one.Record.Size), one.claimName)
	}
	return nil
}
