{{- range .Values.classes }}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: {{ .name | quote }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
  {{- if .default }}
  annotations:
    storageclass.kubernetes.io/is-default-class: "true"
  {{- end }}
provisioner: csi.berth.local
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true
reclaimPolicy: {{ .reclaimPolicy | default "Delete" }}
{{- if or .parameters .fsType }}
parameters:
  {{- range $key, $value := .parameters }}
  {{ $key }}: {{ quote $value }}
  {{- end }}
  {{- with .fsType }}
  csi.storage.k8s.io/fstype: {{ . }}
  {{- end }}
{{- end }}
{{- with .mountOptions }}
mountOptions: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
