# Each replica gets a volume of its own, and finds it again when it restarts.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: notes
spec:
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: notes}
  template:
    metadata:
      labels: {app: notes}
    spec:
      containers:
        - name: notes
          image: busybox
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "date >>/data/starts; trap exit TERM; sleep infinity & wait"]
          volumeMounts:
            - {name: data, mountPath: /data}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        storageClassName: berth
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
