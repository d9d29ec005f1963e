{{/* The result is non-empty if trial pods run. A dry run has none, as its agents may not set the label that starts a trial. */}}
{{- define "netready.hasTrials" -}}
{{ if and .Values.trial.enabled (not .Values.dryRun) }}true{{ end }}
{{- end }}

{{/* The result is non-empty if there are canaries or trial pods. */}}
{{- define "netready.proves" -}}
{{ if or .Values.canary.enabled (include "netready.hasTrials" .) }}true{{ end }}
{{- end }}

{{/* Takes (list $ COMPONENT). Renders the part of the pod template that the canary and the trial pod share. */}}
{{- define "netready.proofPod" -}}
{{- $ := first . -}}
metadata:
  labels:
    {{- omit (include "netready.labelsWith" (append . $.Values.podLabels) | fromYaml) "sidecar.istio.io/inject" "istio.io/dataplane-mode" | toYaml | nindent 4 }}
    # A mesh's proxy would answer for the Service, and for the peers.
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

{{/* Takes (list $ RESOURCES). The canary and the trial pod run the same container. */}}
{{- define "netready.proofContainer" -}}
{{- $ := first . -}}
{{- $canary := $.Values.canary -}}
args:
  - canary
  - --port={{ $canary.port }}
  - --agent-port={{ $canary.agentPort }}
  - --log-format={{ $.Values.logFormat }}
env:
  # The pod takes orders only from a caller that knows its uid.
  - name: POD_UID
    valueFrom:
      fieldRef:
        fieldPath: metadata.uid
# The agent finds the ports by these names.
ports:
  - {name: peers, containerPort: {{ $canary.port }}, protocol: TCP}
  - {name: agent, containerPort: {{ $canary.agentPort }}, protocol: TCP}
terminationMessagePolicy: FallbackToLogsOnError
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

{{/* Takes (list $ COMPONENT). Renders the canary's or the trial pod's NetworkPolicy. */}}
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
  {{- $port := (first .).Values.canary.port }}
  # The rules name only ports, because a peer's packets may arrive with its node's address. The port for the agent's
  # orders is not admitted: a policy never keeps a pod's own node out.
  ingress:
    - ports:
        - {protocol: TCP, port: {{ $port }}}
        - {protocol: UDP, port: {{ $port }}}
  egress:
    - ports:
        - {protocol: UDP, port: {{ $port }}}
        {{- /* OpenShift's DNS pods listen on 5353. */}}
        {{- range eq (first .).Values.preset "openshift" | ternary (list 53 5353) (list 53) }}
        - {protocol: UDP, port: {{ . }}}
        {{- end }}
        # All TCP is let out, because a policy sees the port of a Service's endpoints, which the chart cannot know.
        - {protocol: TCP}
{{- end }}
