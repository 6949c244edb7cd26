package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/berth-csi/berth/internal/cli/terminal"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

// session is what every command shares: the global flags and the terminal.
type session struct {
	streams     genericiooptions.IOStreams
	out, errOut *terminal.Writer
	kube        *genericclioptions.ConfigFlags
	nodeTimeout time.Duration
}

func (s *session) connect() (*remote.Cluster, error) {
	if s.nodeTimeout <= 0 {
		return nil, fmt.Errorf("--node-timeout is %s: give a positive time, such as 10s", s.nodeTimeout)
	}
	config, err := s.kube.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	return remote.Connect(config)
}

// survey looks at one namespace, or at all if it is empty.
func (s *session) survey(ctx context.Context, namespace string) (*remote.Cluster, *survey.Survey, error) {
	cluster, err := s.connect()
	if err != nil {
		return nil, nil, err
	}
	picture, err := survey.Take(ctx, cluster, survey.Options{Namespace: namespace, NodeTimeout: s.nodeTimeout})
	return cluster, picture, err
}

// namespace is that of --namespace, or else the context's.
func (s *session) namespace() (string, error) {
	namespace, _, err := s.kube.ToRawKubeConfigLoader().Namespace()
	if clientcmd.IsEmptyConfig(err) {
		return "", errors.New("no cluster is configured: set KUBECONFIG or pass --kubeconfig")
	}
	return namespace, err
}

// The words by which kubectl knows a kind.
var (
	claimKinds = []string{"pvc", "claim", "persistentvolumeclaim", "persistentvolumeclaims"}
	podKinds   = []string{"pod", "pods", "po"}
	nodeKinds  = []string{"node", "nodes", "no"}
	pvKinds    = []string{"pv", "persistentvolume", "persistentvolumes"}
)

// cutKind reads a name as people type it, and removes a prefix such as "pvc/".
func cutKind(text string, kinds []string) (name string, hadKind bool) {
	text = strings.TrimSuffix(strings.ToLower(strings.TrimSpace(text)), "/")
	if kind, name, ok := strings.Cut(text, "/"); ok && slices.Contains(kinds, kind) {
		return name, true
	}
	return text, false
}

// objectName reads NAME, KIND/NAME or NAMESPACE/NAME.
func (s *session) objectName(text string, kinds []string) (types.NamespacedName, error) {
	name, _ := cutKind(text, kinds)
	if name == "" {
		return types.NamespacedName{}, errors.New("the name is empty: give that of a claim or a pod")
	}
	if namespace, name, ok := strings.Cut(name, "/"); ok {
		if given := *s.kube.Namespace; given != "" && given != namespace {
			return types.NamespacedName{}, fmt.Errorf("%q is not in namespace %s: leave out --namespace, or give the name alone", text, given)
		}
		return types.NamespacedName{Namespace: namespace, Name: name}, nil
	}
	namespace, err := s.namespace()
	return types.NamespacedName{Namespace: namespace, Name: name}, err
}
