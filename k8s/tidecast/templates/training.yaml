{{- range include "tidecast.namespaces" . | splitList " " }}
---
# Retraining Jobs, distributed workers and Kubeflow's tasks are all made from this.
apiVersion: v1
kind: ConfigMap
metadata: {{ set (include "tidecast.metadata" (list $ "job") | fromJson) "namespace" . | toJson }}
data:
  job.yaml: |
    apiVersion: batch/v1
    kind: Job
    metadata: {labels: {{ include "tidecast.labels" (list $ "") }}}
    spec:
      ttlSecondsAfterFinished: 86400
      {{- include "tidecast.training" (dict "root" $ "command" (list "tidecast")) | nindent 6 }}
---
# Workers find the first of their Job by its name under this.
apiVersion: v1
kind: Service
metadata: {{ set (include "tidecast.metadata" (list $ "workers") | fromJson) "namespace" . | toJson }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{ include "tidecast.labels" (list $ "worker") }}
{{- end }}

{{- if .Values.kubeflow.endpoint }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "tidecast.name" . }}-pipelines
  labels: {{ include "tidecast.labels" (list . "pipelines") }}
  annotations: {helm.sh/hook: "post-install,post-upgrade,post-rollback"}
spec:
  backoffLimit: 3
  ttlSecondsAfterFinished: 86400
  template:
    metadata: {labels: {{ include "tidecast.labels" (list . "pipelines") }}}
    spec:
      restartPolicy: Never
      {{- include "tidecast.pod" (dict "root" . "command" (list "python" "/opt/tidecast/pipelines/upload.py")
        "account" "pipelines" "secrets" (list "none") "mounts" (list "job") "kubeflow" true
        "resources" .Values.ingest.resources) | nindent 6 }}
{{- end }}
