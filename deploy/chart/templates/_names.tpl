{{/* Berth's pods are privileged, so they stay out of "default", where Helm goes when given no namespace. */}}
{{- define "berth.namespace" -}}
{{ eq .Release.Namespace "default" | ternary "berth-system" .Release.Namespace }}
{{- end }}

{{- define "berth.labels" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "berth.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}
{{- end }}
