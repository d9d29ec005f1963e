{{/* The values under `trial`, as JSON. Values reused from an earlier release lack them. */}}
{{- define "netready.trial" -}}
{{- $given := .Values.trial | default dict }}
{{- dict
  "enabled" (and (dig "enabled" true $given) (not .Values.dryRun))
  "interval" (dig "interval" "" $given)
  "turns" (dig "turns" 10 $given)
  "watchPods" (dig "watchPods" false $given)
  "networkPolicy" (dig "networkPolicy" "enabled" true $given)
  "resources" (dig "resources" .Values.canary.resources $given)
  | toJson }}
{{- end }}

{{/* Non-empty if there are canaries or trial pods. Both talk to their agent on canary.agentPort. */}}
{{- define "netready.proves" -}}
{{ if or .Values.canary.enabled (include "netready.trial" . | fromJson).enabled }}true{{ end }}
{{- end }}

{{/* Takes (list $ COMPONENT). The template of a canary or a trial pod, down to where their specs differ. */}}
{{- define "netready.proofPod" -}}
{{- $ := first . -}}
metadata:
  labels:
    {{- omit (include "netready.labelsWith" (append . $.Values.podLabels) | fromYaml) "sidecar.istio.io/inject" "istio.io/dataplane-mode" | toYaml | nindent 4 }}
    # A mesh's proxy would answer for the Service, and hide the pod's address from the agent.
    sidecar.istio.io/inject: "false"
    istio.io/dataplane-mode: none
  annotations:
    {{- mergeOverwrite (dict "linkerd.io/inject" "disabled") ($.Values.podAnnotations | default dict) | toYaml | nindent 4 }}
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  {{- with $.Values.imagePullSecrets }}
  imagePullSecrets:
    {{- toYaml . | nindent 4 }}
  {{- end }}
  priorityClassName: {{ include "netready.name" $ }}-proof
  # It has to be on a tainted node to see the repair.
  tolerations:
    - operator: Exists
{{- end }}

{{/* Takes (list $ RESOURCES). What every container of those pods has. */}}
{{- define "netready.proofContainer" -}}
{{- $ := first . -}}
image: {{ include "netready.image" $ | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
resources:
  {{- toYaml (last .) | nindent 2 }}
securityContext:
  runAsNonRoot: true
  {{- /* OpenShift assigns a user from the namespace's range, and refuses any other. */}}
  {{- if not (include "netready.preset" $ | fromJson).securityContextConstraint }}
  runAsUser: 65532
  runAsGroup: 65532
  {{- end }}
  {{- include "netready.confinedContainer" $ | nindent 2 }}
{{- end }}

{{/* How such a pod finds its agent, and says who it is. */}}
{{- define "netready.proofEnv" -}}
env:
  - name: HOST_IP
    valueFrom:
      fieldRef:
        fieldPath: status.hostIP
  - name: POD_UID
    valueFrom:
      fieldRef:
        fieldPath: metadata.uid
{{- end }}

{{/* Takes (list $ COMPONENT). The NetworkPolicy of those pods, down to its rules. */}}
{{- define "netready.networkPolicy" -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "netready.name" (first .) }}-{{ last . }}
  namespace: {{ (first .).Release.Namespace }}
  labels:
    {{- include "netready.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels:
      {{- include "netready.selector" . | nindent 6 }}
  policyTypes: [Ingress, Egress]
{{- end }}
