# Each pod gets a scratch disk that it cannot overfill, and that goes when the pod does.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: scratch
spec:
  replicas: 1
  selector:
    matchLabels: {app: scratch}
  template:
    metadata:
      labels: {app: scratch}
    spec:
      containers:
        - name: scratch
          image: busybox
          imagePullPolicy: IfNotPresent
          command: [sh, -c, "trap exit TERM; sleep infinity & wait"]
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
      volumes:
        - name: scratch
          ephemeral:
            volumeClaimTemplate:
              spec:
                storageClassName: berth
                accessModes: [ReadWriteOnce]
                resources:
                  requests: {storage: 100Mi}
