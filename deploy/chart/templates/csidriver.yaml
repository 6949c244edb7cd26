apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.berth.local
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  attachRequired: false
  storageCapacity: true
  fsGroupPolicy: File
  seLinuxMount: false
  volumeLifecycleModes: [Persistent]
