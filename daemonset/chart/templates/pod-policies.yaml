{{- $wanted := .Values.implicitTolerations }}
{{- $networks := dig "networks" list .Values.config }}
{{- if and $wanted.enabled $wanted.hostNetwork }}
---
{{ include "netready.mutatingPolicy" (list . "host-network" "pods") }}
    - name: is-on-the-host-network
      expression: object.spec.?hostNetwork.orValue(false) == true
  variables:
    - name: tolerated
      expression: >-
        {{ include "netready.podNetworkKeys" . }}
    - name: suspect
      expression: >-
        dyn({{ include "netready.suspectKeys" . }})
  mutations:
    {{- include "netready.tolerate" (list "tolerated" "NoSchedule") | nindent 4 }}
    {{- include "netready.tolerate" (list "suspect" "PreferNoSchedule") | nindent 4 }}
{{- end }}

{{- /* In a dry run no node has a network's label, so a steered pod would have nowhere to go. */}}
{{- if and $wanted.enabled $wanted.networks $networks (not .Values.dryRun) }}
{{- /* CEL cannot parse JSON. These regular expressions match a JSON string, and an object with up to four levels inside it. */}}
{{- $string := `"(?:[^"\\]|\\.)*"` }}
{{- $object := printf `\{(?:[^{}"]|%s)*\}` $string }}
{{- range until 4 }}
  {{- $object = printf `\{(?:[^{}"]|%s|%s)*\}` $string $object }}
{{- end }}
---
{{ include "netready.mutatingPolicy" (list . "networks" "pods") }}
    # Secondary networks are not judged on Windows, so no such node has a network's label.
    - name: is-not-for-windows
      expression: >-
        object.spec.?os.?name.orValue('') != 'windows' &&
        object.spec.?nodeSelector[?'kubernetes.io/os'].orValue('') != 'windows'
  # `netready explain` repeats this logic in report/scheduling.py, so change the two together.
  variables:
    - name: annotation
      expression: object.metadata.?annotations[?'k8s.v1.cni.cncf.io/networks'].orValue('')
    # For each entry of the annotation's JSON form, this holds the members "name" and "namespace", split at the quotes.
    - name: entries
      expression: >-
        variables.annotation.findAll(r'{{ $object }}').map(entry,
        entry.substring(1).findAll(r'{{ $string }}(?:\s*:\s*{{ $string }})?|{{ $object }}')
        .filter(member, member.matches(r'^"name(space)?"\s*:')).map(member, member.split('"')))
    # This lists each network of the annotation as NAME or NAMESPACE/NAME.
    - name: listed
      expression: >-
        variables.annotation.matches('[\\[{"]')
        ? variables.entries.map(members,
        members.filter(m, m[1] == 'namespace' && m[3] != '').map(m, m[3] + '/').join() +
        members.filter(m, m[1] == 'name').map(m, m[3]).join())
        : variables.annotation.split(',').map(item, item.split('@')[0].trim())
    - name: attachments
      expression: "variables.listed.map(name, name.contains('/') ? name : request.namespace + '/' + name)"
    - name: limits
      expression: >-
        dyn(object.spec.?containers.orValue([]) + object.spec.?initContainers.orValue([]))
        .map(c, c.?resources.?limits.orValue({}))
    - name: asksFor
      expression: >-
        {
        {{- range $networks }}
        'netready/network.{{ .name }}': variables.attachments.exists(a,
        {{ if .attachment }}a == '{{ .attachment }}'{{ else }}a.endsWith('/{{ .name }}'){{ end }})
        {{- with .resource }} || variables.limits.exists(limits, '{{ . }}' in limits){{ end }},
        {{- end }}
        }
    - name: selected
      expression: variables.asksFor.filter(key, variables.asksFor[key])
    - name: tolerated
      expression: >-
        dyn({{ include "netready.networkKeys" . }}).filter(key, !variables.asksFor[key])
  mutations:
    {{- include "netready.tolerate" (list "tolerated" "NoSchedule") | nindent 4 }}
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.nodeSelector) ? [] : [JSONPatch{op: 'add', path: '/spec/nodeSelector', value: {}}]) +
          variables.selected.map(key,
          JSONPatch{op: 'add', path: '/spec/nodeSelector/' + jsonpatch.escapeKey(key), value: 'ready'})
{{- end }}
