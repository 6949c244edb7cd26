package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/berth-csi/berth/internal/cluster/move"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/repair"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/volume"
)

func moveCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "move CLAIM",
		Short: "Move a claim's volume, and the others of its pod, to another node",
		Long: `Move a claim's volume, and the others of its pod, to another node.

Most of the data is copied while the pod runs. The pod is then evicted, the rest is sent, and the
copy is verified by checksum. The claim stays the same object. After an interruption, run the command
again to finish, or with --abort to put things back. Name a volume that has no claim as pv/NAME.`,
		Example: `  # To a node where the pod can run and the volumes fit
  kubectl berth move -n shop data-db-0

  kubectl berth move -n shop data-db-0 --to worker-3 --bandwidth 50Mi`,
		Args:              needs("the claim to move", 1, 1),
		ValidArgsFunction: s.complete(claimNames),
	}
	flags := s.addMoveFlags(command, "Undo the claim's unfinished move")
	command.RunE = func(command *cobra.Command, args []string) (err error) {
		var subject move.Subject
		if pv, isPV := cutKind(args[0], pvKinds); isPV && pv != "" {
			subject.PV = pv
		} else if subject.Claim, err = s.objectName(args[0], claimKinds); err != nil {
			return err
		}
		return flags.apply(func(cluster *remote.Cluster, picture *survey.Survey, options move.Options) (*repair.Plan, error) {
			return move.Plan(command.Context(), cluster, picture, subject, options)
		})
	}
	return command
}

func drainCommand(s *session) *cobra.Command {
	command := &cobra.Command{
		Use:   "drain NODE",
		Short: "Cordon a node and move all its volumes, one pod at a time",
		Long: `Cordon a node and move all its volumes, in all namespaces, as "kubectl berth move" does.

Each pod is ready on its new node before the next is touched. Snapshots stay, and are listed.
Pods without Berth volumes are left for "kubectl drain".`,
		Example: `  kubectl berth drain worker-2 --dry-run
  kubectl berth drain worker-2`,
		Args:              needs("the node to drain", 1, 1),
		ValidArgsFunction: s.complete(nodeNames),
	}
	flags := s.addMoveFlags(command, "Undo the node's unfinished moves, and the cordon of an unfinished drain")
	command.RunE = func(command *cobra.Command, args []string) error {
		if *s.kube.Namespace != "" {
			return errors.New("drain acts on a node's volumes in all namespaces: leave out --namespace")
		}
		node, _ := cutKind(args[0], nodeKinds)
		return flags.apply(func(cluster *remote.Cluster, picture *survey.Survey, options move.Options) (*repair.Plan, error) {
			return move.Drain(command.Context(), cluster, picture, node, options)
		})
	}
	return command
}

// moveFlags are those that move and drain share.
type moveFlags struct {
	session   *session
	command   *cobra.Command
	consent   *consent
	options   move.Options
	bandwidth string
}

func (s *session) addMoveFlags(command *cobra.Command, abort string) *moveFlags {
	f := &moveFlags{session: s, command: command, consent: addConsentFlags(command)}
	flags := command.Flags()
	flags.StringVar(&f.options.To, "to", "", "The node to move to (default: one where the pod can run and the volumes fit)")
	flags.StringVar(&f.bandwidth, "bandwidth", "", "The most to send, in bytes a second, such as 50Mi")
	flags.BoolVar(&f.options.Force, "force", false, "Evict a pod even if no controller will start it again")
	flags.BoolVar(&f.options.Abort, "abort", false, abort)
	flags.DurationVar(&f.options.Timeout, "timeout", 5*time.Minute, "How long to wait for a disruption budget, for a volume to be unmounted, and for a pod to be ready again")
	cobra.CheckErr(command.RegisterFlagCompletionFunc("to", s.complete(nodeNames)))
	return f
}

func (f *moveFlags) apply(makePlan func(*remote.Cluster, *survey.Survey, move.Options) (*repair.Plan, error)) (err error) {
	options := f.options
	// An empty --to "$NODE" must not mean any node.
	if options.To, _ = cutKind(options.To, nodeKinds); options.To == "" && f.command.Flags().Changed("to") {
		return errors.New("--to is empty: name a node, or leave it out")
	}
	if options.Timeout <= 0 {
		return fmt.Errorf("--timeout is %s: give a positive time, such as 5m", options.Timeout)
	}
	if f.command.Flags().Changed("bandwidth") {
		if options.BytesPerSecond, err = parseBandwidth(f.bandwidth); err != nil {
			return err
		}
	}
	display := newProgressDisplay(f.session.out)
	options.Observer = display
	return f.session.apply(f.command.Context(), f.consent, func(cluster *remote.Cluster, picture *survey.Survey) (*repair.Plan, error) {
		plan, err := makePlan(cluster, picture, options)
		if err != nil {
			return nil, err
		}
		for i, step := range plan.Steps {
			plan.Steps[i].Do = func(ctx context.Context) error {
				defer display.clear()
				return interruptible(ctx, step.Do)
			}
		}
		return plan, nil
	})
}

// interruptible lets a step that is interrupted give the pod its volume back. A second signal ends the process.
func interruptible(ctx context.Context, step func(context.Context) error) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	context.AfterFunc(ctx, stop)
	return step(ctx)
}

var bandwidthForm = regexp.MustCompile(`^(\d+\.?\d*) *(?:([kKmMgG])([iI]?))?(B|b|bit|bits|bps)?(?:/s)?$`)

// parseBandwidth reads bytes a second, and returns 0 for no limit.
func parseBandwidth(text string) (int64, error) {
	parts := bandwidthForm.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return 0, fmt.Errorf("--bandwidth is %q: give bytes a second, such as 50Mi or 100M", text)
	}
	number, prefix, binary, unit := parts[1], strings.ToUpper(parts[2]), strings.ToLower(parts[3]), parts[4]
	if unit != "" && unit != "B" && (unit != "b" || binary == "") {
		return 0, fmt.Errorf("--bandwidth %q may be bits or bytes: give bytes a second, such as 12M for 100 megabits", text)
	}
	if prefix == "K" && binary == "" {
		prefix = "k"
	}
	quantity, err := resource.ParseQuantity(number + prefix + binary)
	if zero, _ := strconv.ParseFloat(number, 64); err != nil || zero != 0 && quantity.Value() < volume.KiB {
		return 0, fmt.Errorf("--bandwidth is %q bytes a second, at which no move would end: add a unit, as in 50Mi", text)
	}
	return quantity.Value(), nil
}
