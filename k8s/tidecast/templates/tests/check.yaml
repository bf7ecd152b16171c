apiVersion: v1
kind: Pod
metadata:
  name: {{ include "tidecast.name" . }}-test
  labels: {{ include "tidecast.labels" (list . "test") }}
  annotations: {helm.sh/hook: test}
spec:
  restartPolicy: Never
  activeDeadlineSeconds: 300
  {{- include "tidecast.pod" (dict "root" . "resources" .Values.ingest.resources "secrets" (list "token" "postgres" "valkey" "s3")
    "command" (concat (list "tidecast" "cluster" "check" (printf "http://%s:8000" (include "tidecast.host" (list . "api")))
      (printf "http://%s:8010" (include "tidecast.host" (list . "triton")))) (keys .Values.models | sortAlpha))) | nindent 2 }}
