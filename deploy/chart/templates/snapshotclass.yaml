{{- with .Values.snapshots }}
{{- if .enabled }}
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: {{ .className | quote }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
  {{- if .default }}
  annotations:
    snapshot.storage.kubernetes.io/is-default-class: "true"
  {{- end }}
driver: csi.berth.local
deletionPolicy: {{ .deletionPolicy }}
{{- with .parameters }}
parameters: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
