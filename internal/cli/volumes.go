package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/volume"
)

// volumeRow is a PV with its volume, or one of the two that lacks the other.
type volumeRow struct {
	Namespace string           `json:"namespace,omitempty"`
	Claim     string           `json:"claim,omitempty"`
	Pods      []string         `json:"pods,omitempty"`
	Node      string           `json:"node"`
	Pool      string           `json:"pool,omitempty"`
	Class     string           `json:"class,omitempty"`
	Size      int64            `json:"size"`
	Usage     *volume.Usage    `json:"usage,omitempty"`
	Health    health           `json:"health"`
	Problems  []volume.Problem `json:"problems,omitempty"`
	Kind      string           `json:"kind,omitempty"`
	PV        string           `json:"pv,omitempty"`
	Phase     string           `json:"phase,omitempty"`
	ID        string           `json:"id"`
}

func volumesCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "volumes",
		Short: "List Berth's volumes, with their claims, pods, use and health",
		Long: `List Berth's volumes, with their claims, pods, use and health.

A volume that is not bound shows, in brackets, the claim that it was made for or is kept for.`,
		Example: `  kubectl berth volumes -n shop

  # Everything on one node, with PV names and volume IDs
  kubectl berth volumes -A --node worker-2 -o wide`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	output := addOutputFlag(command)
	everywhere := command.Flags().BoolP("all-namespaces", "A", false, "List the volumes of all namespaces")
	node := s.addNodeFlag(command, "List only this node's volumes")
	command.RunE = func(command *cobra.Command, _ []string) error {
		namespace, err := s.namespace()
		if err != nil {
			return err
		}
		columns, nothing := volumeColumns()[1:], "No Berth volumes found in namespace "+namespace+". Add -A for all namespaces."
		if *everywhere {
			namespace, columns, nothing = "", volumeColumns(), "No Berth volumes found."
		}
		_, picture, err := s.survey(command.Context(), namespace)
		if err != nil {
			return err
		}
		rows := slices.DeleteFunc(volumeRows(picture), func(row volumeRow) bool {
			return namespace != "" && row.Namespace != namespace || node() != "" && row.Node != node()
		})
		if len(rows) == 0 {
			s.errOut.Linef(terminal.Plain, "%s", nothing)
		}
		defer s.warnOfSilence(picture.Nodes)
		return printRows(s, *output, columns, rows)
	}
	return command
}

func (s *session) addNodeFlag(command *cobra.Command, usage string) (node func() string) {
	text := command.Flags().String("node", "", usage)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("node", s.complete(nodeNames)))
	return func() string {
		name, _ := cutKind(*text, nodeKinds)
		return name
	}
}

func volumeRows(picture *survey.Survey) []volumeRow {
	var rows []volumeRow
	for _, v := range picture.Volumes {
		row := volumeRow{
			Namespace: v.Record.Claim.Namespace, Claim: v.Record.Claim.Name, Node: v.Node.Name, Pool: v.Pool, Size: v.Record.Size,
			Usage: v.Usage, Health: volumeHealth(picture, v), Problems: v.Problems, ID: v.ID,
		}
		if v.Record.Backend != "" {
			row.Kind = v.Record.Describe()
		}
		if v.PV != nil {
			row.addPV(picture, v.PV)
		}
		rows = append(rows, row)
	}
	for _, pv := range picture.BerthPVs() {
		if len(picture.Copies(pv)) > 0 {
			continue
		}
		row := volumeRow{
			Node: objects.PinnedTo(pv), Pool: survey.PoolName(pv), Size: pv.Spec.Capacity.Storage().Value(),
			Health: absentHealth(picture, pv), ID: pv.Spec.CSI.VolumeHandle,
		}
		if node := picture.Home(pv); node != nil {
			row.Node = node.Name
		}
		row.addPV(picture, pv)
		rows = append(rows, row)
	}
	slices.SortFunc(rows, func(a, b volumeRow) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Claim, b.Claim), cmp.Compare(a.ID, b.ID))
	})
	return rows
}

func (r *volumeRow) addPV(picture *survey.Survey, pv *corev1.PersistentVolume) {
	r.PV, r.Phase, r.Class = pv.Name, string(pv.Status.Phase), pv.Spec.StorageClassName
	if ref := pv.Spec.ClaimRef; ref != nil {
		r.Namespace, r.Claim = ref.Namespace, ref.Name
	}
	if claim := picture.BoundClaim(pv); claim != nil {
		for _, pod := range picture.Users(claim) {
			if !objects.PodFinished(pod) {
				r.Pods = append(r.Pods, pod.Name)
			}
		}
	}
}

func volumeHealth(picture *survey.Survey, v *survey.Volume) health {
	switch {
	case len(v.Problems) > 0:
		return healthOf(v.Problems)
	case v.Orphan():
		return noPV
	case v.PV == nil:
		return changing
	case picture.Home(v.PV) != v.Node:
		return diskMoved
	}
	return healthy
}

// absentHealth is that of a PV whose volume no node reported.
func absentHealth(picture *survey.Survey, pv *corev1.PersistentVolume) health {
	node := picture.Home(pv)
	switch {
	case node == nil:
		return nodeGone
	case node.Report == nil:
		return unreachable
	}
	if pool, known := node.PoolOf(pv); known && len(pool.Problems) > 0 {
		return healthOf(pool.Problems)
	}
	if picture.Vanished(pv) {
		return noVolume
	}
	return changing
}

func volumeColumns() []column[volumeRow] {
	return []column[volumeRow]{
		{heading: "NAMESPACE", text: func(r volumeRow) string { return r.Namespace }},
		{heading: "CLAIM", text: volumeRow.claimText},
		{heading: "POD", text: func(r volumeRow) string { return strings.Join(r.Pods, ",") }},
		{heading: "NODE", text: func(r volumeRow) string { return r.Node }},
		{heading: "POOL", text: func(r volumeRow) string { return r.Pool }},
		{heading: "CLASS", text: func(r volumeRow) string { return r.Class }},
		{heading: "SIZE", text: func(r volumeRow) string { return volume.FormatSize(r.Size) }},
		{heading: "USED", text: volumeRow.usedText},
		{heading: "HEALTH", text: func(r volumeRow) string { return string(r.Health) }, style: func(r volumeRow) terminal.Style { return r.Health.style() }},
		{heading: "KIND", wide: true, text: func(r volumeRow) string { return r.Kind }},
		{heading: "PV", wide: true, text: func(r volumeRow) string { return r.PV }},
		{heading: "ID", wide: true, text: func(r volumeRow) string { return r.ID }},
	}
}

func (r volumeRow) claimText() string {
	if r.Claim == "" || r.Phase == string(corev1.VolumeBound) {
		return r.Claim
	}
	return "(" + r.Claim + ")"
}

func (r volumeRow) usedText() string {
	if r.Usage == nil || r.Usage.Bytes.Used+r.Usage.Bytes.Available == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%d%%)", volume.FormatSize(r.Usage.Bytes.Used), survey.PercentUsed(r.Usage.Bytes))
}
