package repair

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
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
}

func (a *adopter) everything() ([]adoption, error) {
	for _, node := range a.picture.Nodes {
		switch {
		case node.Driver == nil || node.Report != nil:
		case node.Ready() && a.options.Node == "":
			return nil, fmt.Errorf("node %s may hold a newer volume for the same claim, and did not answer (%w): "+
				"try again, or name the volumes or a --node", node.Name, node.Silence)
		default:
			a.Note("The volumes on %s were not seen: %v.", node.Name, node.Silence)
		}
	}
	var adoptions []adoption
	for _, v := range a.picture.Volumes {
		one := a.adoptionOf(v, types.NamespacedName{})
		wanted := (a.options.Node == "" || v.Node == a.picture.Node(a.options.Node)) &&
			(a.options.Namespace == "" || one.claimName.Namespace == a.options.Namespace)
		if wanted && (v.Orphan() || a.moved(v)) {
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

// adoptionOf prefers what the cluster says of a volume to its record, which keeps the first claim's name.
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
	a.rivals = map[types.NamespacedName][]*survey.Volume{}
	for _, one := range adoptions {
		if Superseded(a.picture, one.Volume) == nil {
			a.rivals[one.claimName] = append(a.rivals[one.claimName], one.Volume)
		}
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
	a.addSteps(one, pv)
	return nil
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
	case bound != nil && bound != one.claim:
		return fmt.Errorf("it belongs to claim %s, and only that claim can have it", survey.NameOf(bound))
	case one.InUse && bound == nil:
		return fmt.Errorf("it is still mounted on %s: stop the pod that uses it, or restart the node", one.Node.Name)
	case one.PV == nil:
		return nil
	case len(a.picture.Copies(one.PV)) > 1:
		return fmt.Errorf("more than one node has it, so a disk was cloned: take one of the copies out")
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
	if rivals := a.rivals[one.claimName]; len(rivals) > 1 {
		var ids []string
		for _, rival := range rivals {
			ids = append(ids, fmt.Sprintf("%s on %s (created %s)", rival.ID, rival.Node.Name, rival.Record.Created.Format("2006-01-02 15:04:05 MST")))
		}
		return fmt.Errorf("claim %s could be %s, and adopt does not choose: name one, as in `%s`",
			one.claimName, strings.Join(ids, " or "), shell.Berth("adopt", one.ID))
	}
	if other := a.reserved[one.claimName]; other != nil && other != one.PV {
		return fmt.Errorf("PV %s already waits for claim %s: delete that PV first, or pick another name with %s", other.Name, one.claimName, elsewhere)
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
