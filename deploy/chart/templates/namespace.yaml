{{- /* The release's own namespace exists before the chart is applied, and is not the chart's to create. */}}
{{- if ne (include "berth.namespace" .) .Release.Namespace }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "berth.namespace" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
{{- end }}
