{{- if .Values.runtimeClasses.enabled }}
{{- /* `netready preflight` knows these classes by the start of their names. */}}
{{- $prefix := include "netready.name" . }}
{{- if not (hasPrefix "netready" $prefix) }}
  {{- $prefix = print "netready-" (trimSuffix "-netready" $prefix) }}
{{- end }}
{{- $networkKeys := include "netready.networkKeys" . | fromJsonArray }}
{{- $classes := dict
  "pod-network" (dict "selects" (list "netready/pod-network") "tolerates" $networkKeys)
  "host-network" (dict "tolerates" (concat (include "netready.podNetworkKeys" . | fromJsonArray) $networkKeys)) }}
{{- range dig "networks" list .Values.config }}
  {{- $key := print "netready/network." .name }}
  {{- $suffix := print "network-" (regexReplaceAll "[_.]" (lower .name) "-") }}
  {{- if hasKey $classes $suffix }}
    {{- fail (printf "runtimeClasses: two of config.networks would both have the class %s-%s" $prefix $suffix) }}
  {{- end }}
  {{- $_ := set $classes $suffix (dict "selects" (list "netready/pod-network" $key) "tolerates" (without $networkKeys $key)) }}
{{- end }}

{{- range $suffix, $class := $classes }}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ $prefix }}-{{ $suffix }}
  labels:
    {{- include "netready.labels" (list $ "runtime-class") | nindent 4 }}
handler: {{ quote $.Values.runtimeClasses.handler }}
scheduling:
  nodeSelector:
    # The handler is a Linux one.
    kubernetes.io/os: linux
    {{- /* In a dry run no node has these labels. */}}
    {{- range $.Values.dryRun | ternary list $class.selects }}
    {{ . }}: ready
    {{- end }}
  {{- with $class.tolerates }}
  tolerations:
    {{- range . }}
    - {key: {{ quote . }}, operator: Exists, effect: NoSchedule}
    {{- end }}
    {{- if eq $suffix "host-network" }}
    {{- range include "netready.suspectKeys" $ | fromJsonArray }}
    - {key: {{ quote . }}, operator: Exists, effect: PreferNoSchedule}
    {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
