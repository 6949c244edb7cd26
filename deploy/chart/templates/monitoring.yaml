{{- define "berth.monitoringMetadata" -}}
name: {{ .name }}
namespace: {{ include "berth.namespace" .root }}
labels: {{- merge (include "berth.labels" .root | fromYaml) (.labels | default dict) | toYaml | nindent 2 }}
{{- end }}
{{- with .Values.monitoring }}
{{- if .podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- include "berth.monitoringMetadata" (dict "root" $ "name" "berth" "labels" .podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: node
  podMetricsEndpoints:
    - port: http
      path: /metrics
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node, action: replace}
{{- end }}
{{- if .rules.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "berth.monitoringMetadata" (dict "root" $ "name" "berth" "labels" .rules.labels) | nindent 2 }}
spec: {{- $.Files.Get "files/alerts.yaml" | trim | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "berth.monitoringMetadata" (dict "root" $ "name" "berth-dashboard" "labels" .dashboard.labels) | nindent 2 }}
data:
  berth.json: | {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
