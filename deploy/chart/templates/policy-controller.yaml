{{- if .Values.admissionPolicy.enabled }}
# berth-controller runs on an ordinary node, and RBAC cannot limit its patches to single fields.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: berth-controller
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A patch of the status can change metadata too.
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [persistentvolumes, persistentvolumeclaims, persistentvolumeclaims/status]
        operations: [UPDATE]
      {{- if .Values.snapshots.enabled }}
      - apiGroups: [snapshot.storage.k8s.io]
        apiVersions: [v1]
        resources: [volumesnapshotcontents]
        operations: [UPDATE]
      {{- end }}
  matchConditions:
    - name: controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ include "berth.namespace" . }}:berth-controller'
  variables:
    {{- include "berth.policyVariables" . | nindent 4 }}
  validations:
    - expression: variables.sameOwners && variables.changedFinalizers == [[], []]
      reason: Forbidden
      message: berth-controller may change no owner and no finalizer
    - expression: >-
        variables.resource != 'persistentvolumes' ||
        variables.old.spec.?csi.driver.orValue('') == 'csi.berth.local' &&
        variables.new.metadata.?labels == variables.old.metadata.?labels &&
        variables.changedAnnotations.all(keys, keys.all(key, key == 'volume.alpha.kubernetes.io/pre-resize-capacity')) &&
        variables.versions.all(pv, pv.spec.all(field, field == 'capacity' ||
          field in variables.new.spec && field in variables.old.spec && variables.new.spec[field] == variables.old.spec[field]))
      reason: Forbidden
      message: berth-controller may change only the size of a Berth PV
    - expression: >-
        variables.resource != 'persistentvolumeclaims' ||
        variables.sameBody && variables.changedAnnotations.all(keys, keys.all(key, key == 'volume.kubernetes.io/selected-node'))
      reason: Forbidden
      message: berth-controller may change only a claim's status and its selected node
    {{- if .Values.snapshots.enabled }}
    - expression: >-
        variables.resource != 'volumesnapshotcontents' ||
        variables.old.spec.driver == 'csi.berth.local' && variables.new.spec == variables.old.spec && variables.changedAnnotations == [[], []]
      reason: Forbidden
      message: berth-controller may change only the labels of a Berth snapshot's content
    {{- end }}
{{ include "berth.policyBinding" (dict "root" . "name" "berth-controller") }}
{{- end }}
