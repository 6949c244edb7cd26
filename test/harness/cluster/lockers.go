package cluster

import (
	"context"

	corev1 "k8s.io/api/core/v1"
)

// RunLockers runs the StatefulSet "repo", and returns its six pods once each holds its lock. Replicas
// that shared a volume would fail to take it.
func (ns *Namespace) RunLockers() []corev1.Pod {
	ns.t.Helper()
	ns.cluster.LoadImage(ns.t, "locker")
	ns.Apply(lockers)
	pods := ns.WaitPods(6)
	for _, pod := range pods {
		Wait(ns.t, pod.Name+" to take its lock", func(ctx context.Context) error {
			said, err := ns.Pods.GetLogs(pod.Name, &corev1.PodLogOptions{}).DoRaw(ctx)
			return Expect(string(said) == "locked /data/repo.lock\n", "it said %q (%v)", said, err)
		})
	}
	return pods
}

const lockers = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: repo}
spec:
  replicas: 6
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: repo}
  template:
    metadata:
      labels: {app: repo}
    spec:
      containers:
        - name: repo
          image: ` + Locker + `
          command: [locker, /data/repo.lock]
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        storageClassName: berth
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Mi}
`
