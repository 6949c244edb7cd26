# csi-driver-host-path at its quickest: a provisioner on each node with Berth's rate limits,
# no attach step, no capacity tracking and no verbose logs.
apiVersion: v1
kind: Namespace
metadata: {name: host-path-tuned}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: host-path, namespace: host-path-tuned}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: host-path}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, name: host-path, namespace: host-path-tuned}
---
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata: {name: hostpath.csi.k8s.io}
spec: {attachRequired: false}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: host-path-tuned}
provisioner: hostpath.csi.k8s.io
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: host-path, namespace: host-path-tuned}
spec:
  selector:
    matchLabels: {app: host-path}
  template:
    metadata:
      labels: {app: host-path}
    spec:
      serviceAccountName: host-path
      containers:
        - name: driver
          image: localhost/host-path:bench
          command: [/hostpathplugin, --endpoint=unix:///csi/csi.sock, --nodeid=$(NODE_NAME), --statedir=/data]
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: PATH, value: /tools}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: data, mountPath: /data}
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: kubelet, mountPath: /var/lib/kubelet, mountPropagation: Bidirectional}
        - name: csi-provisioner
          image: PROVISIONER_IMAGE
          args:
            - --csi-address=/csi/csi.sock
            - --node-deployment
            - --strict-topology
            - --immediate-topology=false
            - --kube-api-qps=200
            - --kube-api-burst=400
            - --worker-threads=100
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - {name: socket, hostPath: {path: /var/lib/kubelet/plugins/host-path, type: DirectoryOrCreate}}
        - {name: data, hostPath: {path: DISK/host-path, type: DirectoryOrCreate}}
        - {name: usr, hostPath: {path: /usr}}
        - {name: kubelet, hostPath: {path: /var/lib/kubelet}}
