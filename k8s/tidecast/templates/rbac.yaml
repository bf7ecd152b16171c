{{/* Takes root, name, namespace, rules, and subjects as (namespace, account) pairs. */}}
{{- define "tidecast.role" }}
{{- $metadata := set (include "tidecast.metadata" (list .root .name) | fromJson) "namespace" .namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{ toJson $metadata }}
rules: {{ .rules }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $metadata.name }}}
subjects:
  {{- range .subjects }}
  - {kind: ServiceAccount, namespace: {{ first . }}, name: {{ last . }}}
  {{- end }}
{{- end }}

{{- $name := include "tidecast.name" . }}{{ $here := .Release.Namespace }}{{ $tasks := include "tidecast.taskNamespace" . }}
{{- $accounts := list (list $here $name) (list $here (print $name "-monitor"))
  (list $here (print $name "-training")) (list $tasks (print $name "-training")) }}
{{- if .Values.kubeflow.endpoint }}{{ $accounts = append $accounts (list $here (print $name "-pipelines")) }}{{ end }}
{{- range uniq $accounts }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ last . }}
  namespace: {{ first . }}
  labels: {{ include "tidecast.labels" (list $ "") }}
  {{- if ne (last .) (print $name "-pipelines") }}
  annotations: {{ toJson $.Values.serviceAccount.annotations }}
  {{- end }}
automountServiceAccountToken: false
{{- end }}

{{- range include "tidecast.namespaces" . | splitList " " }}
{{- $subjects := eq . $here | ternary (list (list $here (print $name "-training"))) list }}
{{- if and $.Values.kubeflow.endpoint (eq . $tasks) }}{{ $subjects = append $subjects (list . (include "tidecast.taskAccount" $)) }}{{ end }}
{{- include "tidecast.role" (dict "root" $ "name" "training" "namespace" . "subjects" $subjects
  "rules" "[{apiGroups: [batch], resources: [jobs], verbs: [create, get, deletecollection]}]") }}
{{- end }}

{{- $monitor := list (list $here (print $name "-monitor")) }}
{{- /* With Kubeflow too, the monitor starts a Job for each promotion request that needs comparison fits. It deletes the Job of an expired retraining. */}}
{{- include "tidecast.role" (dict "root" . "name" "monitor" "namespace" $here "subjects" $monitor
  "rules" "[{apiGroups: [batch], resources: [jobs], verbs: [create, get, delete]}]") }}
{{- if and .Values.kubeflow.endpoint .Values.kubeflow.multiUser }}
{{- include "tidecast.role" (dict "root" . "name" "monitor-kubeflow" "namespace" $tasks "subjects" $monitor
  "rules" "[{apiGroups: [pipelines.kubeflow.org], resources: [runs], verbs: [create, get, list, terminate]}, {apiGroups: [pipelines.kubeflow.org], resources: [experiments], verbs: [create, get, list]}, {apiGroups: [pipelines.kubeflow.org], resources: [pipelines], verbs: [get, list]}]") }}
{{- include "tidecast.role" (dict "root" . "name" "pipelines" "namespace" $tasks "subjects" (list (list $here (print $name "-pipelines")))
  "rules" "[{apiGroups: [pipelines.kubeflow.org], resources: [pipelines], verbs: [create, get, list]}]") }}
{{- end }}
