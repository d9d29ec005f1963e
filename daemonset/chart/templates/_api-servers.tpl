{{/* Returns the API server's own addresses, each as IP:PORT and a space. `helm template` cannot look them up, and gets none. */}}
{{- define "netready.apiServerSeed" -}}
{{- $slice := lookup "discovery.k8s.io/v1" "EndpointSlice" "default" "kubernetes" }}
{{- range $port := $slice.ports }}
  {{- range $slice.endpoints }}
    {{- range .addresses }}{{ contains ":" . | ternary (printf "[%s]" .) . }}:{{ $port.port }} {{ end }}
  {{- end }}
{{- end }}
{{- end }}
