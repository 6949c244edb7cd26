{{- $kubeletDir := clean .Values.kubeletDir }}
{{- $stateDir := clean .Values.stateDir }}
{{- $socketDir := print $kubeletDir "/plugins/csi.berth.local" }}
{{- range $group := .Values.nodeGroups | default (list (dict)) }}
{{- with $ }}
{{- $name := list "berth-node" $group.name | compact | join "-" }}
{{- $pools := $group.pools | default .Values.pools }}
{{- $poolMounts := include "berth.poolMounts" $pools | fromJsonArray }}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ $name }}
  namespace: {{ include "berth.namespace" . }}
  labels:
    {{- include "berth.labels" . | nindent 4 }}
    app.kubernetes.io/component: node
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
      app.kubernetes.io/component: node
      berth.local/daemonset: {{ $name }}
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ .Values.node.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "berth.labels" . | nindent 8 }}
        app.kubernetes.io/component: node
        berth.local/daemonset: {{ $name }}
      annotations: {{- merge (dict "kubectl.kubernetes.io/default-container" "berth") .Values.node.podAnnotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: berth-node
      automountServiceAccountToken: false
      priorityClassName: {{ .Values.node.priorityClassName | quote }}
      nodeSelector: {{- merge (dict "kubernetes.io/os" "linux") ($group.nodeSelector | default dict) .Values.node.nodeSelector | toYaml | nindent 8 }}
      tolerations: {{- toYaml .Values.node.tolerations | nindent 8 }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if $group.name }}
      affinity:
        {{- with $group.nodeAffinity }}
        nodeAffinity: {{- toYaml . | nindent 10 }}
        {{- end }}
        # A node that matches two groups must still run one driver.
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: berth, app.kubernetes.io/component: node}
      {{- end }}
      containers:
        - name: berth
          image: {{ include "berth.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [berth]
          args:
            - --endpoint=unix://{{ $socketDir }}/csi.sock
            - --node-id=$(NODE_NAME)
            - --kubelet-dir={{ $kubeletDir }}
            - --state-dir={{ $stateDir }}
            - --http-endpoint=:9808
            - -v={{ .Values.logLevel }}
            {{- include "berth.poolArgs" $pools | trim | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          ports:
            - {name: http, containerPort: 9808}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources: {{- toYaml .Values.node.resources | nindent 12 }}
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
          # The default path would create a file in the host's /dev.
          terminationMessagePath: /termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            {{- range $i, $path := $poolMounts }}
            - {name: pools-{{ $i }}, mountPath: {{ quote $path }}, mountPropagation: HostToContainer}
            {{- end }}
            - {name: kubelet, mountPath: {{ quote $kubeletDir }}, mountPropagation: Bidirectional}
            - {name: state, mountPath: {{ quote $stateDir }}}
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /sys}
        - name: csi-provisioner
          args:
            - --csi-address=/csi/csi.sock
            - --node-deployment
            - --node-deployment-base-delay=5s
            - --strict-topology
            - --immediate-topology=false
            - --extra-create-metadata
            - --enable-capacity
            - --capacity-ownerref-level=0
            - --capacity-poll-interval={{ .Values.node.capacityPollInterval }}
            - --capacity-threads=4
            - --kube-api-qps=200
            - --kube-api-burst=400
            - --kube-api-capacity-qps=20
            - --kube-api-capacity-burst=40
            # A restore or a clone answers only when its copy is done.
            - --timeout=5m
            - --retry-interval-start=500ms
            - --retry-interval-max=30s
            {{- if not .Values.snapshots.enabled }}
            - --snapshot-orphan-sweep-interval=0
            {{- end }}
            {{- range .Values.sidecars.provisioner.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "berth.nodeSidecar" .Values.sidecars.provisioner | nindent 10 }}
        {{- if .Values.snapshots.enabled }}
        - name: csi-snapshotter
          args:
            - --csi-address=/csi/csi.sock
            - --node-deployment
            - --extra-create-metadata
            - --kube-api-qps=50
            - --kube-api-burst=100
            - --timeout=5m
            - --retry-interval-max=30s
            {{- range .Values.sidecars.snapshotter.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- include "berth.nodeSidecar" .Values.sidecars.snapshotter | nindent 10 }}
        {{- end }}
      volumes:
        {{- range $i, $path := $poolMounts }}
        - name: pools-{{ $i }}
          hostPath: {path: {{ quote $path }}, type: DirectoryOrCreate}
        {{- end }}
        - name: kubelet
          hostPath: {path: {{ quote $kubeletDir }}, type: Directory}
        - name: socket
          hostPath: {path: {{ quote $socketDir }}, type: DirectoryOrCreate}
        - name: state
          hostPath: {path: {{ quote $stateDir }}, type: DirectoryOrCreate}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: sys
          hostPath: {path: /sys, type: Directory}
        # Mounted into the sidecars only: the driver never talks to the API server.
        - name: api-token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap:
                  name: kube-root-ca.crt
                  items: [{key: ca.crt, path: ca.crt}]
              - downwardAPI:
                  items: [{path: namespace, fieldRef: {fieldPath: metadata.namespace}}]
{{- end }}
{{- end }}
