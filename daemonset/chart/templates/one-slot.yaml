{{- if and .Values.admissionPolicy.enabled .Values.admissionPolicy.oneSlotPerNode }}
{{- $name := include "netready.name" . }}
{{- $labels := include "netready.labels" (list . "agent") -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-one-slot
  labels:
    {{- $labels | nindent 4 }}
spec:
  policyName: {{ $name }}-one-slot
  validationActions: [Deny]
  # The policy runs once for each slot in use in the request's namespace.
  paramRef:
    selector:
      matchExpressions:
        - {key: netready/holder, operator: Exists}
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-one-slot
  labels:
    {{- $labels | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConditions:
    {{- include "netready.isAgent" . | nindent 4 }}
  matchConstraints:
    {{- include "netready.notHeartbeats" . | nindent 4 }}
    objectSelector:
      matchExpressions:
        - {key: netready/holder, operator: Exists}
    resourceRules:
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [leases]}
  validations:
    - message: a netready agent may hold only one slot
      reason: Forbidden
      expression: >-
        params.metadata.name == object.metadata.name ||
        params.spec.?holderIdentity.orValue('') != object.spec.?holderIdentity.orValue('')
---
# Once no binding takes Leases as parameters, the API server stops updating its cache of them until it restarts.
# After a reinstall the policy above would judge by slots that are long gone. So the binding and the policy
# below, which match no request, outlive the release and keep the cache up to date.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}-slot-cache
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  policyName: {{ $name }}-slot-cache
  validationActions: [Audit]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}-slot-cache
  labels:
    {{- $labels | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: coordination.k8s.io/v1, kind: Lease}
  matchConstraints:
    resourceRules:
      - {apiGroups: [netready.invalid], apiVersions: [v1], operations: [CREATE], resources: [nothing]}
  validations:
    - expression: "true"
{{- end }}
