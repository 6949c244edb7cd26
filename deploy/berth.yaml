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
# Source: berth/templates/node-quota.yaml
apiVersion: v1
kind: ResourceQuota
metadata:
  name: berth-node
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical"]}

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
  - apiGroups: [apps]
    resources: [statefulsets]
    verbs: [list, watch]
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
            - --capacity-poll-interval=30s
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
              memory: 96Mi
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
              memory: 48Mi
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
  seLinuxMount: false
  volumeLifecycleModes: [Persistent]

---
# Source: berth/templates/policy-controller.yaml
# berth-controller runs on an ordinary node, and RBAC cannot limit its patches to single fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A patch of the status can change metadata too.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes, persistentvolumeclaims, persistentvolumeclaims/status]
        operations: [UPDATE]
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-controller'
  variables:
    - name: resource
      expression: request.resource.resource
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: versions
      expression: "[variables.new, variables.old].filter(version, version != null)"
    # What an update changes. An owner reference would let the garbage collector do a thief's deleting.
    - name: sameOwners
      expression: request.operation == 'UPDATE' && variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences
    - name: sameBody
      expression: >-
        variables.sameOwners && variables.new.spec == variables.old.spec &&
        variables.new.metadata.?labels == variables.old.metadata.?labels
    # These two each hold a list from the new version and a list from the old.
    - name: changedAnnotations
      expression: >-
        variables.versions.map(version, version.metadata.?annotations.orValue({}).filter(key,
          variables.new.metadata.?annotations[?key] != variables.old.metadata.?annotations[?key]))
    - name: changedFinalizers
      expression: >-
        variables.versions.map(version, version.metadata.?finalizers.orValue([]).filter(name,
          variables.versions.exists(other, !(name in other.metadata.?finalizers.orValue([])))))
  validations:
    - expression: variables.sameOwners && variables.changedFinalizers == [[], []]
      reason: Forbidden
      message: berth-controller may change no owner and no finalizer
    - expression: >-
        variables.resource != 'persistentvolumes' ||
        variables.old.spec.?csi.driver.orValue('') == 'csi.berth.local' &&
        variables.new.metadata.?labels == variables.old.metadata.?labels &&
        variables.changedAnnotations.all(keys, keys.all(key, key == 'volume.alpha.kubernetes.io/pre-resize-capacity')) &&
        variables.versions.all(pv, pv.spec.all(field, field == 'capacity' ||
          field in variables.new.spec && field in variables.old.spec && variables.new.spec[field] == variables.old.spec[field]))
      reason: Forbidden
      message: berth-controller may change only the size of a Berth PV
    - expression: >-
        variables.resource != 'persistentvolumeclaims' ||
        variables.sameBody && variables.changedAnnotations.all(keys, keys.all(key, key == 'volume.kubernetes.io/selected-node'))
      reason: Forbidden
      message: berth-controller may change only a claim's status and its selected node
---
# Source: berth/templates/policy-node.yaml
# RBAC cannot tell one node's sidecars from another's. This holds each to its own node's objects.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-node
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes, persistentvolumeclaims]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [storage.k8s.io]
        apiVersions: [v1]
        resources: [csistoragecapacities]
        operations: [CREATE, UPDATE, DELETE]
  matchConditions:
    - name: node-sidecars
      expression: request.userInfo.username == 'system:serviceaccount:berth-system:berth-node'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    - name: ascii
      expression: '{"-":45,".":46,"0":48,"1":49,"2":50,"3":51,"4":52,"5":53,"6":54,"7":55,"8":56,"9":57,"a":97,"b":98,"c":99,"d":100,"e":101,"f":102,"g":103,"h":104,"i":105,"j":106,"k":107,"l":108,"m":109,"n":110,"o":111,"p":112,"q":113,"r":114,"s":115,"t":116,"u":117,"v":118,"w":119,"x":120,"y":121,"z":122}'
    # The same as volume.TopologyValue.
    - name: topology
      expression: >-
        size(variables.node) <= 63 ? variables.node : variables.node.substring(0, 47) + '-' + string(
          [0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51,52,53,54,55,56,57,58,59,60,61,62,63,64,65,66,67,68,69,70,71,72,73,74,75,76,77,78,79,80,81,82,83,84,85,86,87,88,89,90,91,92,93,94,95,96,97,98,99,100,101,102,103,104,105,106,107,108,109,110,111,112,113,114,115,116,117,118,119,120,121,122,123,124,125,126,127,128,129,130,131,132,133,134,135,136,137,138,139,140,141,142,143,144,145,146,147,148,149,150,151,152,153,154,155,156,157,158,159,160,161,162,163,164,165,166,167,168,169,170,171,172,173,174,175,176,177,178,179,180,181,182,183,184,185,186,187,188,189,190,191,192,193,194,195,196,197,198,199,200,201,202,203,204,205,206,207,208,209,210,211,212,213,214,215,216,217,218,219,220,221,222,223,224,225,226,227,228,229,230,231,232,233,234,235,236,237,238,239,240,241,242,243,244,245,246,247,248,249,250,251,252]
            .filter(i, i < size(variables.node))
            .map(i, i * 256 + variables.ascii[variables.node.charAt(i)])
            .map(code, code * 2654435761 % 2147483647)
            .map(mixed, mixed * mixed % 2147483629)
            .map(mixed, mixed * mixed % 999999999989)
            .sum() % 1000000000000000)
    - name: resource
      expression: request.resource.resource
    - name: new
      expression: dyn(object)
    - name: old
      expression: dyn(oldObject)
    - name: versions
      expression: "[variables.new, variables.old].filter(version, version != null)"
    # What an update changes. An owner reference would let the garbage collector do a thief's deleting.
    - name: sameOwners
      expression: request.operation == 'UPDATE' && variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences
    - name: sameBody
      expression: >-
        variables.sameOwners && variables.new.spec == variables.old.spec &&
        variables.new.metadata.?labels == variables.old.metadata.?labels
    # These two each hold a list from the new version and a list from the old.
    - name: changedAnnotations
      expression: >-
        variables.versions.map(version, version.metadata.?annotations.orValue({}).filter(key,
          variables.new.metadata.?annotations[?key] != variables.old.metadata.?annotations[?key]))
    - name: changedFinalizers
      expression: >-
        variables.versions.map(version, version.metadata.?finalizers.orValue([]).filter(name,
          variables.versions.exists(other, !(name in other.metadata.?finalizers.orValue([])))))
    - name: ownVolume
      expression: >-
        variables.versions.all(pv, pv.spec.?nodeAffinity.required.nodeSelectorTerms.orValue([]) == [{'matchExpressions': [
          {'key': dyn('topology.berth.local/node'), 'operator': dyn('In'), 'values': dyn([variables.topology])}]}])
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: this token is not that of a pod on a node
    - expression: >-
        variables.resource != 'persistentvolumes' ||
        variables.versions.all(pv, pv.spec.?csi.driver.orValue('') == 'csi.berth.local')
      reason: Forbidden
      message: Berth's sidecars may touch only Berth's PVs
    # Provisioners pick their PVs by these annotations, and would delete whatever the handle names.
    - expression: >-
        variables.resource != 'persistentvolumes' || request.operation == 'DELETE' ||
        ['pv.kubernetes.io/provisioned-by', 'pv.kubernetes.io/migrated-to'].all(key,
          variables.new.metadata.?annotations[?key].orValue('csi.berth.local') == 'csi.berth.local')
      reason: Forbidden
      message: Berth's sidecars may not hand a PV to another provisioner
    # The node would be allowed to read any Secret that its PV names.
    - expression: >-
        variables.resource != 'persistentvolumes' || request.operation != 'CREATE' ||
        !variables.new.spec.?csi.orValue({}).exists(field, field.endsWith('SecretRef'))
      reason: Forbidden
      message: "Berth uses no secrets: remove the secret parameters from the class"
    # Every node's csi-provisioner adds this finalizer to every PV, and takes it off retained ones.
    - expression: >-
        variables.resource != 'persistentvolumes' || variables.ownVolume ||
        variables.sameBody && variables.changedAnnotations == [[], []] &&
        variables.changedFinalizers.all(names, names.all(name, name == 'external-provisioner.volume.kubernetes.io/finalizer')) &&
        (variables.changedFinalizers[1] == [] || variables.old.spec.persistentVolumeReclaimPolicy != 'Delete')
      reason: Forbidden
      messageExpression: "'the PV is not pinned to ' + variables.node"
    - expression: >-
        variables.resource != 'persistentvolumeclaims' ||
        variables.sameBody &&
        variables.changedFinalizers.all(names, names.all(name, name == 'provisioner.storage.kubernetes.io/cloning-protection')) &&
        variables.changedAnnotations.all(keys, keys.all(key, key == 'volume.kubernetes.io/selected-node' &&
          variables.old.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('') == 'csi.berth.local' &&
          variables.versions.all(claim, claim.metadata.?annotations[?key].orValue(variables.node) == variables.node)))
      reason: Forbidden
      message: a node may only take a Berth claim that has no node, give up its own, or protect the source of a clone
    - expression: >-
        variables.resource != 'csistoragecapacities' ||
        variables.versions.all(capacity, capacity.?nodeTopology.matchLabels[?'topology.berth.local/node'].orValue('') == variables.topology)
      reason: Forbidden
      messageExpression: "'the capacity is not that of ' + variables.node"
---
# Source: berth/templates/policy-controller.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-controller
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: berth-controller
  validationActions: [Deny]

---
# Source: berth/templates/policy-node.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: berth-node
  labels:
    app.kubernetes.io/name: berth
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: berth-node
  validationActions: [Deny]
