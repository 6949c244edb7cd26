# A volume stays on the node where its pod first ran, so spread the replicas from the start.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: spread
spec:
  replicas: 6
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: spread}
  template:
    metadata:
      labels: {app: spread}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor # or a tainted control plane counts as an empty node
          labelSelector:
            matchLabels: {app: spread}
      containers:
        - name: spread
          image: busybox
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: berth
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 200Mi}
