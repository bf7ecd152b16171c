{{- $metrics := list "--host" "0.0.0.0" "--metrics-port" "9100" }}
{{- $common := dict "resources" .Values.feed.resources "ports" (dict "metrics" 9100) "secrets" (list "s3") "waits" (list "bucket")
  "ready" (include "tidecast.get" (list "/metrics" "metrics") | fromJson) }}

{{- with .Values.feed.sources }}
{{- include "tidecast.service" (merge (dict "root" $ "component" "feed"
  "command" (concat (list "tidecast" "feed") . $.Values.feed.options $metrics)) $common) }}
{{- end }}

{{- with .Values.kafka }}
{{- if and (not .servers) (or .sources .flink.host) }}{{ fail "Set kafka.servers too." }}{{ end }}
{{- $mounts := .existingSecret | empty | ternary list (list "kafka") }}
{{- $address := list "--kafka" .servers "--prefix" .prefix }}
{{- $client := concat $address $metrics (.existingSecret | empty | ternary list (list "--kafka-config" "/etc/tidecast/kafka/client.properties")) }}
{{- if .sources }}
{{- include "tidecast.service" (merge (dict "root" $ "component" "ticks" "mounts" $mounts
  "command" (concat (list "tidecast" "feed") .sources $client)) $common) }}
{{- end }}
{{- if .servers }}
{{- include "tidecast.service" (merge (dict "root" $ "component" "consumer" "mounts" $mounts "replicas" .consumer.replicas
  "command" (concat (list "tidecast" "consume") .consumer.options $client)) $common) }}
{{- end }}

{{- if .flink.host }}
{{- $options := concat $address .flink.options (.existingSecret | empty | ternary list (list "--kafka-config" "/etc/tidecast/kafka/flink.properties")) }}
{{- $pod := include "tidecast.pod" (dict "root" $ "mounts" $mounts "secrets" (list "none") "resources" $.Values.ingest.resources
  "env" (dict "FLINK" (printf "%s:%d" .flink.host (int .flink.port)))
  "command" (concat (list "sh" "-ec" ($.Files.Get "files/flink.sh") "flink.sh") $options)) | fromYaml }}
{{- $submit := merge (dict "name" "submit" "image" (required "Set kafka.flink.image too." .flink.image) "command" (list "sh" "-ec"
  ($.Files.Get "files/flink-submit.sh") "flink-submit.sh" "/tmp/bars.sql")
  "env" (list (dict "name" "FLINK" "value" (printf "%s:%d" .flink.host (int .flink.port)))
    (dict "name" "FLINK_LOG_DIR" "value" "/tmp") (dict "name" "JVM_ARGS" "value" "-Duser.home=/tmp"))) (first $pod.containers) }}
---
# Writes the SQL, and submits it to your session cluster unless the job runs there already.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "tidecast.name" $ }}-flink
  labels: {{ include "tidecast.labels" (list $ "flink") }}
  annotations: {helm.sh/hook: "post-install,post-upgrade"}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 86400
  template:
    metadata: {labels: {{ include "tidecast.labels" (list $ "flink") }}}
    spec: {{ merge (dict "restartPolicy" "Never" "initContainers" $pod.containers "containers" (list $submit)) $pod | toJson }}
{{- end }}
{{- end }}
