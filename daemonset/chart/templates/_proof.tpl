{{/* The result is non-empty if trial pods run. A dry run has none, as its agents may not set the label that starts a trial. */}}
{{- define "netready.hasTrials" -}}
{{ if and .Values.trial.enabled (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* The result is non-empty if there are canaries or trial pods. Both talk to their agent on canary.agentPort. */}}
{{- define "netready.proves" -}}
{{ if or .Values.canary.enabled (include "netready.hasTrials" .) }}true{{ end }}
{{- end }}

{{/* Takes (list $ COMPONENT). Renders the part of the pod template that the canary and the trial pod share. */}}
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
  # The pod has to run on a tainted node, or nothing would see the repair.
  tolerations:
    - operator: Exists
{{- end }}

{{/* Takes (list $ RESOURCES). Renders the fields that all containers of the canary and the trial pod share. */}}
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

{{/* A canary or a trial pod finds its agent by HOST_IP, and identifies itself by POD_UID. */}}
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

{{/* Takes (list $ COMPONENT). Renders the canary's or the trial pod's NetworkPolicy. The caller appends the rules. */}}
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
