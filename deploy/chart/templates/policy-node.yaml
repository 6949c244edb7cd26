{{- if .Values.admissionPolicy.enabled }}
# RBAC cannot tell one node's sidecars from another's. This holds each to its own node's objects.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-node
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes, persistentvolumeclaims]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [storage.k8s.io]
        apiVersions: [v1]
        resources: [csistoragecapacities]
        operations: [CREATE, UPDATE, DELETE]
      {{- if .Values.snapshots.enabled }}
      - apiGroups: [snapshot.storage.k8s.io]
        apiVersions: [v1]
        resources: [volumesnapshots, volumesnapshotcontents, volumesnapshotcontents/status]
        operations: [UPDATE]
      {{- end }}
  matchConditions:
    - name: node-sidecars
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "berth.namespace" . }}:berth-node'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    {{- $ascii := dict }}
    {{- range $code := concat (list 45 46) (untilStep 48 58 1) (untilStep 97 123 1) }}
    {{- $_ := set $ascii (printf "%c" $code) $code }}
    {{- end }}
    - name: ascii
      expression: {{ toJson $ascii | squote }}
    # The same as volume.TopologyValue.
    - name: topology
      expression: >-
        size(variables.node) <= 63 ? variables.node : variables.node.substring(0, 47) + '-' + string(
          {{ until 253 | toJson }}
            .filter(i, i < size(variables.node))
            .map(i, i * 256 + variables.ascii[variables.node.charAt(i)])
            .map(code, code * 2654435761 % 2147483647)
            .map(mixed, mixed * mixed % 2147483629)
            .map(mixed, mixed * mixed % 999999999989)
            .sum() % 1000000000000000)
    {{- include "berth.policyVariables" . | nindent 4 }}
    - name: ownVolume
      expression: >-
        variables.versions.all(pv, pv.spec.?nodeAffinity.required.nodeSelectorTerms.orValue([]) == [{'matchExpressions': [
          {'key': dyn('topology.berth.local/node'), 'operator': dyn('In'), 'values': dyn([variables.topology])}]}])
  validations:
    - expression: variables.node != ''
      reason: Forbidden
      message: this token is not that of a pod on a node
    - expression: >-
        variables.resource != 'persistentvolumes' ||
        variables.versions.all(pv, pv.spec.?csi.driver.orValue('') == 'csi.berth.local')
      reason: Forbidden
      message: Berth's sidecars may touch only Berth's PVs
    # Provisioners pick their PVs by these annotations, and would delete whatever the handle names.
    - expression: >-
        variables.resource != 'persistentvolumes' || request.operation == 'DELETE' ||
        ['pv.kubernetes.io/provisioned-by', 'pv.kubernetes.io/migrated-to'].all(key,
          variables.new.metadata.?annotations[?key].orValue('csi.berth.local') == 'csi.berth.local')
      reason: Forbidden
      message: Berth's sidecars may not hand a PV to another provisioner
    # The node would be allowed to read any Secret that its PV names.
    - expression: >-
        variables.resource != 'persistentvolumes' || request.operation != 'CREATE' ||
        !variables.new.spec.?csi.orValue({}).exists(field, field.endsWith('SecretRef'))
      reason: Forbidden
      message: "Berth uses no secrets: remove the secret parameters from the class"
    # Every node's csi-provisioner adds this finalizer to every PV, and takes it off retained ones.
    - expression: >-
        variables.resource != 'persistentvolumes' || variables.ownVolume ||
        variables.sameBody && variables.changedAnnotations == [[], []] &&
        variables.changedFinalizers.all(names, names.all(name, name == 'external-provisioner.volume.kubernetes.io/finalizer')) &&
        (variables.changedFinalizers[1] == [] || variables.old.spec.persistentVolumeReclaimPolicy != 'Delete')
      reason: Forbidden
      messageExpression: "'the PV is not pinned to ' + variables.node"
    - expression: >-
        variables.resource != 'persistentvolumeclaims' ||
        variables.sameBody &&
        variables.changedFinalizers.all(names, names.all(name, name == 'provisioner.storage.kubernetes.io/cloning-protection')) &&
        variables.changedAnnotations.all(keys, keys.all(key, key == 'volume.kubernetes.io/selected-node' &&
          variables.old.metadata.?annotations[?'volume.kubernetes.io/storage-provisioner'].orValue('') == 'csi.berth.local' &&
          variables.versions.all(claim, claim.metadata.?annotations[?key].orValue(variables.node) == variables.node)))
      reason: Forbidden
      message: a node may only take a Berth claim that has no node, give up its own, or protect the source of a clone
    - expression: >-
        variables.resource != 'csistoragecapacities' ||
        variables.versions.all(capacity, capacity.?nodeTopology.matchLabels[?'topology.berth.local/node'].orValue('') == variables.topology)
      reason: Forbidden
      messageExpression: "'the capacity is not that of ' + variables.node"
    {{- if .Values.snapshots.enabled }}
    - expression: >-
        variables.resource != 'volumesnapshots' ||
        variables.sameBody && variables.changedAnnotations == [[], []] &&
        variables.changedFinalizers.all(names, names.all(name, name == 'provisioner.storage.kubernetes.io/volumesnapshot-as-source-protection'))
      reason: Forbidden
      message: a node may only protect a snapshot that is being restored
    - expression: >-
        variables.resource != 'volumesnapshotcontents' ||
        variables.sameBody && variables.old.spec.driver == 'csi.berth.local' &&
        variables.old.metadata.?labels[?'snapshot.storage.kubernetes.io/managed-by'].orValue('') == variables.node
      reason: Forbidden
      message: a node may change only the state of its own Berth snapshots
    {{- end }}
{{ include "berth.policyBinding" (dict "root" . "name" "berth-node") }}
{{- end }}
