{{- define "tidecast.name" -}}
{{- $name := contains "tidecast" .Release.Name | ternary .Release.Name (printf "%s-tidecast" .Release.Name) -}}
{{- include "tidecast.slug" (list $name 24) -}}
{{- end }}

{{/* (text, length) -> a DNS label. Texts that differ keep different labels. */}}
{{- define "tidecast.slug" -}}
{{- $text := first . -}}
{{- $slug := regexReplaceAll "[^a-z0-9]+" (lower $text) "-" | trimAll "-" -}}
{{- if and (eq $slug $text) (le (len $slug) (last .)) }}{{ $slug }}
{{- else }}{{ trunc (sub (last .) 5 | int) $slug | trimAll "-" }}-{{ sha256sum $text | trunc 4 }}
{{- end -}}
{{- end }}

{{/* (root, component) -> its Service's address from any namespace */}}
{{- define "tidecast.host" -}}
{{ include "tidecast.name" (first .) }}-{{ last . }}.{{ (first .).Release.Namespace }}.svc
{{- end }}

{{/* (root, component) -> labels. Without a component they select every pod of the installation. */}}
{{- define "tidecast.labels" -}}
{{- $labels := dict "app.kubernetes.io/name" "tidecast" "app.kubernetes.io/instance" (first .).Release.Name -}}
{{- with last . }}{{ $_ := set $labels "app.kubernetes.io/component" . }}{{ end -}}
{{- toJson $labels -}}
{{- end }}

{{/* (root, component) -> the metadata of a resource named after the component */}}
{{- define "tidecast.metadata" -}}
{"name": "{{ include "tidecast.name" (first .) }}-{{ last . }}", "labels": {{ include "tidecast.labels" . }}}
{{- end }}

{{- define "tidecast.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "tidecast.taskNamespace" -}}
{{ and .Values.kubeflow.endpoint .Values.kubeflow.namespace | default .Release.Namespace }}
{{- end }}

{{/* The namespaces that training runs in, with spaces between. */}}
{{- define "tidecast.namespaces" -}}
{{ list .Release.Namespace (include "tidecast.taskNamespace" .) | uniq | join " " }}
{{- end }}

{{- define "tidecast.taskAccount" -}}
{{ .Values.kubeflow.serviceAccount | default (.Values.kubeflow.multiUser | ternary "default-editor" "pipeline-runner") }}
{{- end }}

{{/* (root, auth|postgres|valkey|s3) -> the Secret's name */}}
{{- define "tidecast.secret" -}}
{{ (get (first .).Values (last .)).existingSecret | default (printf "%s-%s" (include "tidecast.name" (first .)) (last .)) }}
{{- end }}
