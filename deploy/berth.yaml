---
# Source: berth/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged

---
# Source: berth/templates/controller-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
---
# Source: berth/templates/node-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-node
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
automountServiceAccountToken: false
---
# Source: berth/templates/classes.yaml
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: "berth"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
reclaimPolicy: Delete
---
# Source: berth/templates/classes.yaml
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: "berth-retain"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
reclaimPolicy: Retain
---
# Source: berth/templates/classes.yaml
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: "berth-directory"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
reclaimPolicy: Delete
parameters:
  backend: "directory"
---
# Source: berth/templates/classes.yaml
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: "berth-directory-unenforced"
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
reclaimPolicy: Delete
parameters:
  backend: "directory"
  enforceSize: "false"

---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
rules:
  # csi-resizer sets a PV's size and a claim's status. berth-controller selects a claim's node.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [list, watch]
---
# Source: berth/templates/node-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-node
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, update]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses]
    verbs: [get, list, watch]
---
# Source: berth/templates/controller-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-controller}
subjects:
  - {kind: ServiceAccount, name: berth-controller, namespace: "berth-system"}

---
# Source: berth/templates/node-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-node
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-node}
subjects:
  - {kind: ServiceAccount, name: berth-node, namespace: "berth-system"}
---
# Source: berth/templates/node-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-node
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [storage.k8s.io]
    resources: [csistoragecapacities]
    verbs: [get, list, watch, create, update, patch, delete]
  # csi-provisioner makes its pod the owner of the capacity that it publishes.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
# Source: berth/templates/node-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-node
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-node}
subjects:
  - {kind: ServiceAccount, name: berth-node, namespace: "berth-system"}

---
# Source: berth/templates/node.yaml
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: berth-node
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: node
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: node
      berth.local/daemonset: berth-node
  updateStrategy:
    rollingUpdate:
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: node
        berth.local/daemonset: berth-node
      annotations:
        kubectl.kubernetes.io/default-container: berth
    spec:
      serviceAccountName: berth-node
      automountServiceAccountToken: false
      priorityClassName: "system-node-critical"
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: berth
          image: "localhost/berth:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [berth]
          args:
            - --endpoint=unix:///var/lib/kubelet/plugins/csi.berth.local/csi.sock
            - --node-id=$(NODE_NAME)
            - --kubelet-dir=/var/lib/kubelet
            - --state-dir=/var/lib/berth-state
            - --http-endpoint=:9808
            - -v=0
            - "--pool=default=/var/lib/berth"
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 9808}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          # The default path would create a file in the host's /dev.
          terminationMessagePath: /termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: pools-0, mountPath: "/var/lib/berth", mountPropagation: HostToContainer}
            - {name: kubelet, mountPath: "/var/lib/kubelet", mountPropagation: Bidirectional}
            - {name: state, mountPath: "/var/lib/berth-state"}
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
        - name: csi-provisioner
          args:
            - --csi-address=/csi/csi.sock
            - --node-deployment
            - --node-deployment-base-delay=5s
            - --strict-topology
            - --immediate-topology=false
            - --extra-create-metadata
            - --enable-capacity
            - --capacity-ownerref-level=0
            # Space comes back a moment after a delete. A poll costs an API call only when the figure changed.
            - --capacity-poll-interval=3s
            - --capacity-threads=4
            - --kube-api-qps=200
            - --kube-api-burst=400
            - --kube-api-capacity-qps=20
            - --kube-api-capacity-burst=40
            # A restore or a clone answers only when its copy is done.
            - --timeout=5m
            - --retry-interval-start=500ms
            - --retry-interval-max=30s
            - --snapshot-orphan-sweep-interval=0
          image: "registry.k8s.io/sig-storage/csi-provisioner:v6.4.1"
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
          securityContext:
            # The driver's socket belongs to root, and under SELinux to a privileged container.
            runAsUser: 0
            seLinuxOptions: {type: spc_t}
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: socket, mountPath: /csi}
            - {name: api-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: pools-0
          hostPath: {path: "/var/lib/berth", type: DirectoryOrCreate}
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: socket
          hostPath: {path: "/var/lib/kubelet/plugins/csi.berth.local", type: DirectoryOrCreate}
        - name: state
          hostPath: {path: "/var/lib/berth-state", type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        # Mounted into the sidecars only: the driver never talks to the API server.
        - name: api-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]

---
# Source: berth/templates/controller.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  # Two at once could each promise the same space to a growth.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/name: berth
        app.kubernetes.io/version: "0.1.0"
        app.kubernetes.io/component: controller
      annotations:
        kubectl.kubernetes.io/default-container: berth-controller
    spec:
      serviceAccountName: berth-controller
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth-controller
          image: "localhost/berth:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [berth-controller]
          args:
            - --endpoint=unix:///csi/csi.sock
            - --namespace=berth-system
            - --http-endpoint=:9808
            - --snapshots=false
            - -v=0
          ports:
            - {name: health, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: csi-resizer
          image: "registry.k8s.io/sig-storage/csi-resizer:v2.3.1"
          args:
            - --csi-address=/csi/csi.sock
            - --timeout=1m
            # Volumes grow while in use, so there is no need to watch every pod.
            - --handle-volume-inuse-error=false
            - --feature-gates=VolumeAttributesClass=false
            # Also how often a growth that did not fit is tried again.
            - --retry-interval-max=30s
            - --kube-api-qps=50
            - --kube-api-burst=100
          resources:
            requests:
              cpu: 10m
              memory: 48Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - name: socket
          emptyDir: {}

---
# Source: berth/templates/csidriver.yaml
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.berth.local
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
spec:
  attachRequired: false
  storageCapacity: true
  fsGroupPolicy: File
  volumeLifecycleModes: [Persistent]
