package main

import (
	"context"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/informers"
	listers "k8s.io/client-go/listers/core/v1"

	"github.com/berth-csi/berth/test/harness/cluster"
)

// Far above the minutes that the slowest peer needs.
const clusterPatience = 20 * time.Minute

// census counts a namespace's objects from watches, so that timing them puts no load on the API server.
type census struct {
	bench
	ns      *cluster.Namespace
	pods    listers.PodLister
	claims  listers.PersistentVolumeClaimLister
	volumes listers.PersistentVolumeLister
}

func (b bench) census(c *cluster.Cluster, ns *cluster.Namespace) census {
	ctx, cancel := context.WithCancel(context.Background())
	b.Cleanup(cancel)
	factory := informers.NewSharedInformerFactoryWithOptions(c.Client, 0, informers.WithNamespace(ns.Name))
	core := factory.Core().V1()
	s := census{b, ns, core.Pods().Lister(), core.PersistentVolumeClaims().Lister(), core.PersistentVolumes().Lister()}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return s
}

func count[Object any](list func(labels.Selector) ([]Object, error), matches func(Object) bool) (n int) {
	objects, _ := list(labels.Everything()) // A lister has no way to fail.
	for _, object := range objects {
		if matches(object) {
			n++
		}
	}
	return n
}

func always[Object any](Object) bool { return true }

func (s census) running() int {
	return count(s.pods.List, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning })
}

func (s census) scheduled() int {
	return count(s.pods.List, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
}

func (s census) bound() int {
	return count(s.claims.List, func(claim *corev1.PersistentVolumeClaim) bool { return claim.Status.Phase == corev1.ClaimBound })
}

// await returns the seconds from start until a count is as wanted, to within half a percent.
func (s census) await(start time.Time, what string, current func() int, wanted int) float64 {
	for current() != wanted {
		require.Less(s, time.Since(start), clusterPatience, "there are %d %s, and not %d", current(), what, wanted)
		time.Sleep(max(5*time.Millisecond, time.Since(start)/200))
	}
	return time.Since(start).Seconds()
}

// deleteAll returns the seconds from start until the pods, the claims and their volumes are gone.
func (s census) deleteAll(start time.Time, graceSeconds int64) float64 {
	// One request for thousands of objects would time out.
	pods, _ := s.pods.List(labels.Everything())
	s.inParallel(len(pods), func(i int) error {
		// Its StatefulSet's deletion may have taken it already.
		if err := s.ns.Pods.Delete(context.Background(), pods[i].Name, *metav1.NewDeleteOptions(graceSeconds)); !apierrors.IsNotFound(err) {
			return err
		}
		return nil
	})
	claims, _ := s.claims.List(labels.Everything())
	s.inParallel(len(claims), func(i int) error {
		return s.ns.Claims.Delete(context.Background(), claims[i].Name, metav1.DeleteOptions{})
	})
	left := func() int {
		return count(s.pods.List, always) + count(s.claims.List, always) + count(s.volumes.List, always)
	}
	return s.await(start, "pods, claims and volumes", left, 0)
}
