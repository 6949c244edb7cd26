package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
)

const completionTimeout = 10 * time.Second

// nameSource lists what an argument could be.
type nameSource func(ctx context.Context, cluster *remote.Cluster, namespace string) ([]string, error)

func (s *session) complete(sources ...nameSource) cobra.CompletionFunc {
	return func(command *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		names, err := s.names(ctx, sources)
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		unwanted := func(name string) bool { return !strings.HasPrefix(name, prefix) || slices.Contains(args, name) }
		return slices.DeleteFunc(names, unwanted), cobra.ShellCompDirectiveNoFileComp
	}
}

func (s *session) names(ctx context.Context, sources []nameSource) ([]string, error) {
	cluster, err := s.connect()
	if err != nil {
		return nil, err
	}
	namespace, err := s.namespace()
	if err != nil {
		return nil, err
	}
	var all []string
	for _, source := range sources {
		names, err := source(ctx, cluster, namespace)
		if err != nil {
			return nil, err
		}
		all = append(all, names...)
	}
	return all, nil
}

func namespaceNames(ctx context.Context, cluster *remote.Cluster, _ string) ([]string, error) {
	return listNames[*corev1.Namespace](ctx, cluster.CoreV1().Namespaces().List)
}

func nodeNames(ctx context.Context, cluster *remote.Cluster, _ string) ([]string, error) {
	return listNames[*corev1.Node](ctx, cluster.CoreV1().Nodes().List)
}

func podNames(ctx context.Context, cluster *remote.Cluster, namespace string) ([]string, error) {
	return listNames[*corev1.Pod](ctx, cluster.CoreV1().Pods(namespace).List)
}

func claimNames(ctx context.Context, cluster *remote.Cluster, namespace string) ([]string, error) {
	return listNames[*corev1.PersistentVolumeClaim](ctx, cluster.CoreV1().PersistentVolumeClaims(namespace).List)
}

func orphanIDs(ctx context.Context, cluster *remote.Cluster, _ string) ([]string, error) {
	picture, err := survey.Take(ctx, cluster, survey.Options{NodeTimeout: completionTimeout / 4})
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, v := range picture.Volumes {
		if v.Orphan() {
			ids = append(ids, v.ID)
		}
	}
	return ids, nil
}

type namedObject interface {
	runtime.Object
	GetName() string
}

func listNames[Item namedObject, Page runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (Page, error)) ([]string, error) {
	items, err := survey.List[Item](ctx, list, metav1.ListOptions{})
	names := make([]string, len(items))
	for i, item := range items {
		names[i] = item.GetName()
	}
	return names, err
}
