# docs/configuration.md describes every value.

# No public image exists: build one with `make image`, then push it or import it into the nodes.
image:
  repository: localhost/berth
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []

kubeletDir: /var/lib/kubelet
stateDir: /var/lib/berth-state
logLevel: 0

# The directories that hold volumes, by name.
pools:
  default:
    path: /var/lib/berth
  # fast:
  #   path: /mnt/nvme/berth
  #   headroom: 5Gi    # left free on the disk; 20% of the node's own disk, 1% of any other
  #   ownDisk: true    # never start this pool on the node's own disk; false for /var/lib/berth
  #   hostMount: /mnt  # what the driver's pod mounts: the disk's mount point or a directory above it

# For nodes that differ. Each group gets its own DaemonSet, and nodes in no group get none.
nodeGroups: []
# - name: nvme
#   nodeSelector: {disks: nvme}
#   pools:             # instead of the pools above
#     fast: {path: /mnt/nvme/berth}

classes:
  - name: berth
  - name: berth-retain
    reclaimPolicy: Retain
  - name: berth-directory
    parameters:
      backend: directory
  - name: berth-directory-unenforced
    parameters:
      backend: directory
      enforceSize: "false"

# Needs the snapshot CRDs, and a snapshot-controller with --enable-distributed-snapshotting.
snapshots:
  enabled: false
  className: berth
  default: false
  deletionPolicy: Delete
  parameters: {}

# Holds each node's sidecars to that node's own objects.
admissionPolicy:
  enabled: true

# The first two need the Prometheus Operator. The labels are those that it, or Grafana, selects by.
monitoring:
  podMonitor:
    enabled: false
    labels: {}
  rules:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}

node:
  # No memory limit: a copy's page cache is charged to the driver, and so is e2fsck.
  resources:
    requests: {cpu: 10m, memory: 32Mi}
  nodeSelector: {}
  # Taints decide where users' pods go, not where storage exists.
  tolerations:
    - operator: Exists
  priorityClassName: system-node-critical
  podAnnotations: {}
  maxUnavailable: 10%
  # Free space on a node's own disk always moves, so each poll is an API write for each class and node.
  capacityPollInterval: 30s

controller:
  resources:
    requests: {cpu: 10m, memory: 48Mi}
  nodeSelector: {}
  tolerations: []

sidecars:
  provisioner:
    image: registry.k8s.io/sig-storage/csi-provisioner:v6.4.1
    resources:
      requests: {cpu: 10m, memory: 96Mi}
    extraArgs: []
  resizer:
    image: registry.k8s.io/sig-storage/csi-resizer:v2.3.1
    resources:
      requests: {cpu: 10m, memory: 48Mi}
    extraArgs: []
  snapshotter:
    image: registry.k8s.io/sig-storage/csi-snapshotter:v8.7.1
    resources:
      requests: {cpu: 10m, memory: 32Mi}
    extraArgs: []
