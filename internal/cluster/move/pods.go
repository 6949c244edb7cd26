package move

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/berth-csi/berth/internal/cluster/journal"
	"github.com/berth-csi/berth/internal/cluster/objects"
	"github.com/berth-csi/berth/internal/cluster/remote"
	"github.com/berth-csi/berth/internal/cluster/survey"
	"github.com/berth-csi/berth/internal/report"
	"github.com/berth-csi/berth/internal/shell"
)

const podPoll = 500 * time.Millisecond

func uses(pod *corev1.Pod, v journal.Volume) bool {
	return pod.Namespace == v.Claim.Namespace && slices.Contains(objects.ClaimNames(pod), v.Claim.Name)
}

// evictees are those of the pods that hold a source, or wait for it on its node.
func evictees(pods []*corev1.Pod, move *journal.Move) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || objects.PodFinished(pod) ||
			!slices.ContainsFunc(move.Volumes, func(v journal.Volume) bool { return uses(pod, v) && pod.Spec.NodeName == v.From })
	})
}

// users lists the pods of the move's claims, which all share a namespace.
func (r *run) users(ctx context.Context) ([]*corev1.Pod, error) {
	volumes := r.Move().Volumes
	if volumes[0].Claim.Name == "" {
		return nil, nil
	}
	return survey.List(ctx, r.cluster.CoreV1().Pods(volumes[0].Claim.Namespace).List, metav1.ListOptions{}, func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(volumes, func(v journal.Volume) bool { return uses(pod, v) })
	})
}

// blockedError is a disruption budget's refusal, which may pass.
type blockedError struct {
	pod   *corev1.Pod
	cause error
}

func (e blockedError) Error() string {
	reason := e.cause.Error()
	if cause, ok := apierrors.StatusCause(e.cause, policyv1.DisruptionBudgetCause); ok {
		reason = cause.Message
	}
	return fmt.Sprintf("a disruption budget does not let pod %s be evicted (%s): wait for its other pods, or relax it", survey.NameOf(e.pod), reason)
}

func evict(ctx context.Context, cluster *remote.Cluster, pod *corev1.Pod, force bool, dryRun ...string) error {
	if bare(pod) && !force {
		return fmt.Errorf("pod %s has no controller to start it again: delete it yourself, or pass --force to have it evicted", survey.NameOf(pod))
	}
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(string(pod.UID)), DryRun: dryRun},
	}
	// The typed client would sleep through the Retry-After of a budget's refusal, ten times over.
	err := cluster.CoreV1().RESTClient().Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch {
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return nil
	case apierrors.IsTooManyRequests(err):
		return blockedError{pod, err}
	}
	return err
}

func checkEvictable(ctx context.Context, cluster *remote.Cluster, pods []*corev1.Pod, force bool) error {
	for _, pod := range pods {
		if err := evict(ctx, cluster, pod, force, metav1.DryRunAll); err != nil {
			return err
		}
	}
	if len(pods) < 2 {
		return nil
	}
	// Each of them may go, but none comes back before all have gone.
	budgets, err := survey.List[*policyv1.PodDisruptionBudget](ctx, cluster.PolicyV1().PodDisruptionBudgets(pods[0].Namespace).List, metav1.ListOptions{})
	for _, budget := range budgets {
		covered := slices.DeleteFunc(slices.Clone(pods), func(pod *corev1.Pod) bool {
			return !objects.PodReady(pod) || !matches(budget.Spec.Selector, pod.Labels)
		})
		if allowed := int(budget.Status.DisruptionsAllowed); len(covered) > allowed {
			return blockedError{covered[allowed], fmt.Errorf("%d pods share the volumes, and %s lets %d stop at once", len(covered), budget.Name, allowed)}
		}
	}
	return err
}

// despiteBudgets tries something on the evictees until no budget blocks it, or the user's timeout has passed.
func (r *run) despiteBudgets(ctx context.Context, attempt func([]*corev1.Pod) error) error {
	for deadline, told := time.Now().Add(r.options.Timeout), false; ; told = true {
		pods, err := r.users(ctx)
		if err == nil {
			err = attempt(evictees(pods, r.Move()))
		}
		blocked, isBlocked := errors.AsType[blockedError](err)
		if !isBlocked || time.Now().After(deadline) {
			return err
		}
		if !told {
			r.say("Waiting for the disruption budget of pod %s", blocked.pod.Name)
		}
		time.Sleep(podPoll)
	}
}

func (r *run) awaitBudgets(ctx context.Context) error {
	return r.despiteBudgets(ctx, func(pods []*corev1.Pod) error { return checkEvictable(ctx, r.cluster, pods, r.options.Force) })
}

// stopPods keeps pods off the sources until those are verified. The PVs go before the pods do, or a
// replacement would be scheduled to the source, where kubelet would keep the volume staged for it.
func (r *run) stopPods(ctx context.Context, copying *tally) error {
	if err := r.awaitBudgets(ctx); err != nil {
		return err
	}
	r.say("Closing the source to new pods")
	r.touched = true
	err := r.each(ctx, func(ctx context.Context, v journal.Volume) error {
		if _, err := r.order(ctx, v.From, report.Fence, about(v.Source)); err != nil {
			return err
		}
		return r.unbind(ctx, v)
	})
	for r.evictionEnds = time.Now(); err == nil; {
		if err = r.despiteBudgets(ctx, func(pods []*corev1.Pod) error { return r.evictAll(ctx, pods) }); err != nil {
			break
		}
		if obstacle := copying.obstacle(); obstacle != "" && time.Since(r.evictionEnds) > r.options.Timeout {
			return fmt.Errorf("the source is still not free %s after its pods should have stopped: %s", r.options.Timeout, obstacle)
		}
		select {
		case <-copying.verified:
			return nil
		case <-ctx.Done():
			return nil
		case <-time.After(podPoll):
		}
	}
	return err
}

func (r *run) evictAll(ctx context.Context, pods []*corev1.Pod) error {
	for _, pod := range pods {
		if err := evict(ctx, r.cluster, pod, r.options.Force); err != nil {
			return err
		}
		r.say("Evicted pod %s", pod.Name)
		if grace := pod.Spec.TerminationGracePeriodSeconds; grace != nil && time.Until(r.evictionEnds) < time.Duration(*grace)*time.Second {
			r.evictionEnds = time.Now().Add(time.Duration(*grace) * time.Second)
		}
		if r.stopped.IsZero() && objects.PodReady(pod) && !bare(pod) {
			r.stopped = time.Now()
		}
	}
	return nil
}

// evictStranded replaces the pods that were scheduled to a node where their volumes are not: any but
// home, or the destination if home is empty. They never started.
func (r *run) evictStranded(ctx context.Context, home string) error {
	pods, err := r.users(ctx)
	for _, pod := range pods {
		node := pod.Spec.NodeName
		stranded := home != "" && node != home || home == "" && node == r.Move().To
		switch {
		case node == "" || !stranded || pod.Status.Phase != corev1.PodPending || pod.DeletionTimestamp != nil:
		case bare(pod):
			r.say("Pod %s waits on %s, where its volume is not: create it again", pod.Name, node)
		default:
			err = errors.Join(err, evict(ctx, r.cluster, pod, false))
		}
	}
	return err
}

// awaitPod keeps a drain from stopping the next pod before this one is back.
func (r *run) awaitPod(ctx context.Context) error {
	if r.stopped.IsZero() {
		return nil
	}
	r.say("Waiting for the pod on %s", r.Move().To)
	err := wait.PollUntilContextTimeout(ctx, podPoll, r.options.Timeout, true, func(context.Context) (bool, error) {
		pods, err := r.users(ctx)
		for _, pod := range pods {
			if pod.Spec.NodeName == r.Move().To && (objects.PodReady(pod) || pod.Status.Phase == corev1.PodSucceeded) {
				r.say("Pod %s is ready, %s after the eviction", pod.Name, time.Since(r.stopped).Round(100*time.Millisecond))
				return true, nil
			}
		}
		return false, err
	})
	if wait.Interrupted(err) && ctx.Err() == nil {
		return fmt.Errorf("%s is on %s now, but no pod of it is ready there after %s: see `%s`", r.Move().Names(), r.Move().To, r.options.Timeout, shell.Berth("doctor"))
	}
	return err
}
