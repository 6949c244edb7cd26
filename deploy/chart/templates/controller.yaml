{{- define "berth.controllerContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
terminationMessagePolicy: FallbackToLogsOnError
volumeMounts:
  - {name: socket, mountPath: /csi}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-controller
  namespace: {{ include "berth.namespace" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    app.kubernetes.io/component: controller
spec:
  # Two at once could each promise the same space to a growth.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        app.kubernetes.io/component: controller
      annotations:
        kubectl.kubernetes.io/default-container: berth-controller
    spec:
      serviceAccountName: berth-controller
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") .Values.controller.nodeSelector | toYaml | nindent 8 }}
      {{- with .Values.controller.tolerations }}
      tolerations: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: berth-controller
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [berth-controller]
          args:
            - --endpoint=unix:///csi/csi.sock
            - --namespace={{ include "berth.namespace" . }}
            - --http-endpoint=:9808
            - --snapshots={{ .Values.snapshots.enabled }}
            - -v={{ .Values.logLevel }}
          ports:
            - {name: health, containerPort: 9808}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
          {{- include "berth.controllerContainer" . | nindent 10 }}
        - name: csi-resizer
          image: {{ .Values.sidecars.resizer.image | quote }}
          args:
            - --csi-address=/csi/csi.sock
            - --timeout=1m
            # Volumes grow while in use, so there is no need to watch every pod.
            - --handle-volume-inuse-error=false
            # Also how often a growth that did not fit is tried again.
            - --retry-interval-max=30s
            - --kube-api-qps=50
            - --kube-api-burst=100
            {{- range .Values.sidecars.resizer.extraArgs }}
            - {{ quote . }}
            {{- end }}
          resources: {{- toYaml .Values.sidecars.resizer.resources | nindent 12 }}
          {{- include "berth.controllerContainer" . | nindent 10 }}
      volumes:
        - name: socket
          emptyDir: {}
