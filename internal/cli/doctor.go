package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/doctor"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

func doctorCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor [POD|CLAIM]",
		Short: "Say what is wrong with node-local storage, why, and how to fix it",
		Long: `Say what is wrong with node-local storage, why, and how to fix it. It changes nothing.

It looks at the whole cluster, or at what concerns the pod, the claim or the --namespace that you give.
It works on other drivers' volumes too, and before Berth is installed. It exits 1 if it finds something.`,
		Example: `  kubectl berth doctor

  # Why does this pod not start?
  kubectl berth doctor -n shop db-0

  # When a pod and a claim have the same name
  kubectl berth doctor -n shop pvc/cache`,
		Args:              needs("at most one pod or claim", 0, 1),
		ValidArgsFunction: s.complete(podNames, claimNames),
	}
	output := addOutputFlag(command)
	everywhere := command.Flags().BoolP("all-namespaces", "A", false, "Look at the whole cluster, even if --namespace is given")
	command.RunE = func(command *cobra.Command, args []string) error {
		patient, err := s.patientOf(args, *everywhere)
		if err != nil {
			return err
		}
		cluster, picture, err := s.survey(command.Context(), patient.Namespace)
		if err != nil {
			return err
		}
		findings, err := doctor.Examine(command.Context(), cluster, picture, patient.Namespace)
		if err != nil {
			return err
		}
		if patient.Name != "" {
			refs, err := patient.refs(command.Context(), cluster, picture)
			if err != nil {
				return err
			}
			findings = slices.DeleteFunc(findings, func(finding doctor.Finding) bool {
				return !finding.Concerns(func(ref doctor.Ref) bool { return slices.Contains(refs, ref) })
			})
		}
		return s.showFindings(*output, patient, findings)
	}
	return command
}

// patient is the cluster, a namespace, or the pod or claim of one name.
type patient struct {
	types.NamespacedName
	maybePod, maybeClaim bool
}

func (s *session) patientOf(args []string, everywhere bool) (p patient, err error) {
	switch {
	case len(args) == 0 && everywhere:
		return p, nil
	case len(args) == 0:
		p.Namespace = *s.kube.Namespace
		return p, nil
	case everywhere:
		return p, fmt.Errorf("a name needs one namespace: leave out -A, and give that of %q with -n", args[0])
	}
	_, isPod := cutKind(args[0], podKinds)
	_, isClaim := cutKind(args[0], claimKinds)
	p.maybePod, p.maybeClaim = !isClaim, !isPod
	p.NamespacedName, err = s.objectName(args[0], slices.Concat(podKinds, claimKinds))
	return p, err
}

func (p patient) String() string {
	switch {
	case p.Name != "":
		return "with " + p.NamespacedName.String()
	case p.Namespace != "":
		return "in namespace " + p.Namespace
	}
	return "in the cluster"
}

// refs names a pod and its claims, or a claim and its pods.
func (p patient) refs(ctx context.Context, cluster *remote.Cluster, picture *survey.Survey) ([]doctor.Ref, error) {
	var refs []doctor.Ref
	if claim := picture.Claim(p.Namespace, p.Name); claim != nil && p.maybeClaim {
		refs = doctor.ClaimRefs(claim)
		for _, pod := range picture.Users(claim) {
			refs = append(refs, doctor.RefTo(doctor.Pod, pod))
		}
	}
	if p.maybePod {
		pod, err := cluster.CoreV1().Pods(p.Namespace).Get(ctx, p.Name, metav1.GetOptions{})
		if err == nil {
			refs = append(append(refs, doctor.RefTo(doctor.Pod, pod)), doctor.ClaimRefs(picture.ClaimsOf(pod)...)...)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	if len(refs) == 0 {
		return nil, fmt.Errorf("namespace %s has no such pod or claim as %q: check the name and -n", p.Namespace, p.Name)
	}
	return refs, nil
}

func (s *session) showFindings(f format, p patient, findings []doctor.Finding) error {
	switch {
	case f.forPrograms():
		if err := printItems(s, f, findings); err != nil {
			return err
		}
	case len(findings) == 0:
		s.out.Linef(terminal.Good, "No problems found %s.", p)
	default:
		for _, finding := range findings {
			s.showFinding(f, finding)
		}
		s.out.Linef(terminal.Strong, "Problems found %s: %d", p, len(findings))
	}
	if len(findings) > 0 {
		return errFound
	}
	return nil
}

func (s *session) showFinding(f format, finding doctor.Finding) {
	const indent = "         "
	s.out.Linef(terminal.Bad, "%s %s [%s]", finding.Object, finding.What, finding.Code)
	s.out.Linef(terminal.Plain, "  Why: %s", finding.Why)
	label := "Fix:"
	for _, fix := range finding.Fixes {
		s.out.Linef(terminal.Plain, "  %-4s %s", label, fix.Advice)
		if fix.Command != "" {
			s.out.Linef(terminal.Literal, "%s%s", indent, fix.Command)
		}
		s.out.Block(terminal.Literal, indent, fix.YAML)
		label = "Or:"
	}
	var affected []string
	for _, ref := range finding.Affects {
		affected = append(affected, ref.String())
	}
	switch {
	case len(affected) > 0 && f == formatWide:
		s.out.Linef(terminal.Plain, "  Affects: %s", strings.Join(affected, ", "))
	case len(affected) > 0:
		s.out.Linef(terminal.Plain, "  Affects: %s", doctor.Listed(affected, ", "))
	}
	s.out.Linef(terminal.Plain, "")
}
