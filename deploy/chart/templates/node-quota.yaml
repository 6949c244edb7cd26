{{- /* GKE admits pods of a system priority class only in a namespace that has a quota for them. */}}
{{- if hasPrefix "system-" .Values.node.priorityClassName }}
apiVersion: v1
kind: ResourceQuota
metadata:
  name: berth-node
  namespace: {{ include "berth.namespace" . }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ quote .Values.node.priorityClassName }}]}
{{- end }}
