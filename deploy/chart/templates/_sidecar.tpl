{{/* What the DaemonSet's sidecars share. Takes one entry of .Values.sidecars. */}}
{{- define "berth.nodeSidecar" -}}
image: {{ .image | quote }}
resources: {{- toYaml .resources | nindent 2 }}
env:
  - name: NODE_NAME
    valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
  - name: NAMESPACE
    valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
  - name: POD_NAME
    valueFrom: {fieldRef: {fieldPath: metadata.name}}
securityContext:
  # The driver's socket belongs to root, and under SELinux to a privileged container.
  runAsUser: 0
  seLinuxOptions: {type: spc_t}
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
  seccompProfile: {type: RuntimeDefault}
volumeMounts:
  - {name: socket, mountPath: /csi}
  - {name: api-token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
{{- end }}
