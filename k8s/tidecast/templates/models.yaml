{{/* Takes root, name, schedule and command. */}}
{{- define "tidecast.ingestion" }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ .name }}
  labels: {{ include "tidecast.labels" (list .root "ingest") }}
spec:
  schedule: {{ .schedule | default "*/5 * * * *" | quote }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  successfulJobsHistoryLimit: 1
  jobTemplate:
    spec:
      backoffLimit: 2
      activeDeadlineSeconds: 3600 # An exchange's backfill goes on in the next run.
      template:
        metadata: {labels: {{ include "tidecast.labels" (list .root "ingest") }}}
        spec:
          restartPolicy: Never
          {{- include "tidecast.pod" (dict "root" .root "command" .command "mounts" (list "models")
            "secrets" (list "s3") "resources" .root.Values.ingest.resources) | nindent 10 }}
{{- end }}

{{- $name := include "tidecast.name" . }}
apiVersion: v1
kind: ConfigMap
metadata: {{ include "tidecast.metadata" (list . "models") }}
data:
  {{- range $model, $entry := .Values.models }}
  {{ $model }}.yaml: {{ set (deepCopy $entry.spec) "name" $model | toJson | toJson }}
  {{- end }}
  {{- range $file, $code := .Values.plugins }}
  {{ $file }}: {{ toJson $code }}
  {{- end }}

{{- range $model, $entry := .Values.models }}
{{- $slug := include "tidecast.slug" (list $model 20) }}{{ $file := printf "/etc/tidecast/models/%s.yaml" $model }}
{{- if not (hasPrefix "lake:" $entry.spec.source) }}
{{- include "tidecast.ingestion" (dict "root" $ "name" (printf "%s-ingest-%s" $name $slug) "schedule" $entry.schedule
  "command" (list "tidecast" "cluster" "ingest" $file)) }}
{{- end }}
{{- $job := include "tidecast.training" (dict "root" $ "command" (list "tidecast" "cluster" "train" $file)
  "mounts" (list "job" "models") "waits" (list "databases" "bucket" "mlflow")) }}
---
# A Job cannot change, so its name follows its content. It trains only if the champion has another spec.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name }}-train-{{ $slug }}-{{ toJson (list $job $entry.spec $.Values.plugins) | sha256sum | trunc 8 }}
  labels: {{ include "tidecast.labels" (list $ "training") | fromJson | merge (dict "tidecast/model" $slug) | toJson }}
spec: {{- $job | nindent 2 }}
{{- end }}

{{- range $series, $entry := .Values.series }}
{{- include "tidecast.ingestion" (dict "root" $ "name" (printf "%s-series-%s" $name (include "tidecast.slug" (list $series 20)))
  "schedule" $entry.schedule "command" (concat (list "tidecast" "ingest" $entry.source "--name" $series) ($entry.options | default list))) }}
{{- end }}
