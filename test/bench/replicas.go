package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/berth-csi/berth/test/bench/figure"
	"github.com/berth-csi/berth/test/harness/cluster"
)

// emptyDir stands for a class, in a StatefulSet that has no claims.
const emptyDir = "emptyDir"

var berthClasses = []string{loopClass, directoryClass}

// rollouts are the seconds that a StatefulSet took, by class.
type rollouts struct{ bound, running, gone figure.Series }

func replicaSuite(b bench) {
	c, classes := b.clusterWithPeers()
	running := b.rollOut(c, append(classes, emptyDir), 1).running
	for _, class := range berthClasses {
		b.judgePeers("1 replica to Running", &running, class, 2)
		extra := running.Of(class).Median() - running.Of(emptyDir).Median()
		b.Judge("1 replica to Running, "+class+", seconds more than emptyDir", figure.Sample{extra}, figure.AtMost(1.5))
	}
}

func burstSuite(b bench) {
	c, classes := b.clusterWithPeers()
	times := b.rollOut(c, classes, b.replicas)
	for _, class := range berthClasses {
		b.judgePeers(fmt.Sprint(b.replicas, " replicas to all Bound"), &times.bound, class, 8)
		b.judgePeers(fmt.Sprint(b.replicas, " replicas to all gone"), &times.gone, class, 8)
	}
}

func (b bench) judgePeers(work string, times *figure.Series, class string, lead float64) {
	b.Judge(fmt.Sprintf("%s, stock local-path / %s", work, class), times.Of(stockLocalPath).Over(times.Of(class)), figure.AtLeast(lead))
	b.Judge(fmt.Sprintf("%s, %s / tuned host-path", work, class), times.Of(class).Over(times.Of(tunedHostPath)), figure.AtMost(1.1))
}

func (b bench) rollOut(c *cluster.Cluster, classes []string, replicas int) *rollouts {
	ctx, ns := context.Background(), c.Namespace(b)
	sets, seen := c.Client.AppsV1().StatefulSets(ns.Name), b.census(c, ns)
	times := &rollouts{}
	figure.Interleave(b.repeats, classes, func(class string) {
		// Kubernetes polls once a second in several places, and no class may keep in step with that.
		time.Sleep(rand.N(time.Second))
		start := time.Now()
		set, err := sets.Create(ctx, statefulSet(class, replicas), metav1.CreateOptions{})
		require.NoError(b, err)
		if class != emptyDir {
			times.bound.Add(class, seen.await(start, "bound claims", seen.bound, replicas))
		}
		times.running.Add(class, seen.await(start, "running pods", seen.running, replicas))

		start = time.Now()
		require.NoError(b, sets.Delete(ctx, set.Name, metav1.DeleteOptions{}))
		times.gone.Add(class, seen.deleteAll(start, 1))
	})

	b.Table(fmt.Sprintf("Seconds, StatefulSet of %d", replicas), "Apply to Bound", "Apply to Running", "Delete to gone")
	for _, class := range classes {
		b.Row(class, times.bound.Of(class), times.running.Of(class), times.gone.Of(class))
	}
	return times
}

func statefulSet(class string, replicas int) *appsv1.StatefulSet {
	claim, labels := cluster.Claim("data", class, "1Gi"), map[string]string{"app": "bench"}
	set := &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{GenerateName: "set-"},
		Spec: appsv1.StatefulSetSpec{
			Replicas:            new(int32(replicas)),
			PodManagementPolicy: appsv1.ParallelPodManagement,
			Selector:            &metav1.LabelSelector{MatchLabels: labels},
			Template:            corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: cluster.Pod("", "", claim).Spec},
		},
	}
	if class == emptyDir {
		set.Spec.Template.Spec.Volumes[0].VolumeSource = corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	} else {
		set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{*claim}
	}
	return set
}
