package cluster

import "fmt"

// installSnapshotController makes the Deployment kube-system/snapshot-controller.
func (c *Cluster) installSnapshotController(t T) {
	t.Helper()
	c.Kubectl(t, "create", "--filename", Tool(t, "snapshot-manifests"))
	c.Kubectl(t, "wait", "--for=condition=Established", "--timeout="+Patience.String(), "--all", "customresourcedefinitions")
	if len(c.Workers) == 0 {
		return
	}
	image := c.Workers[0].Sh(t, "ctr --namespace=k8s.io images list --quiet | grep /snapshot-controller:")
	c.pipe(t, fmt.Sprintf(snapshotController, image, c.Workers[0].Name), "create")
}

const snapshotController = `
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: snapshot-controller-nodes}
rules: [{apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: snapshot-controller-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: snapshot-controller-nodes}
subjects: [{kind: ServiceAccount, name: snapshot-controller, namespace: kube-system}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: snapshot-controller, namespace: kube-system}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: snapshot-controller}
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: snapshot-controller}
    spec:
      serviceAccountName: snapshot-controller
      containers:
        - name: snapshot-controller
          image: %q
          args: [--enable-distributed-snapshotting, --kube-api-qps=50, --kube-api-burst=100]
      nodeName: %q
`
