{{/* The CEL variables that both admission policies use. */}}
{{- define "berth.policyVariables" -}}
- name: resource
  expression: request.resource.resource
- name: new
  expression: dyn(object)
- name: old
  expression: dyn(oldObject)
- name: versions
  expression: "[variables.new, variables.old].filter(version, version != null)"
# What an update changes. An owner reference would let the garbage collector do a thief's deleting.
- name: sameOwners
  expression: request.operation == 'UPDATE' && variables.new.metadata.?ownerReferences == variables.old.metadata.?ownerReferences
- name: sameBody
  expression: >-
    variables.sameOwners && variables.new.spec == variables.old.spec &&
    variables.new.metadata.?labels == variables.old.metadata.?labels
# These two each hold a list from the new version and a list from the old.
- name: changedAnnotations
  expression: >-
    variables.versions.map(version, version.metadata.?annotations.orValue({}).filter(key,
      variables.new.metadata.?annotations[?key] != variables.old.metadata.?annotations[?key]))
- name: changedFinalizers
  expression: >-
    variables.versions.map(version, version.metadata.?finalizers.orValue([]).filter(name,
      variables.versions.exists(other, !(name in other.metadata.?finalizers.orValue([])))))
{{- end }}

{{- define "berth.policyBinding" -}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .name }}
  labels: {{- include "berth.labels" .root | nindent 4 }}
spec:
  policyName: {{ .name }}
  validationActions: [Deny]
{{- end }}
