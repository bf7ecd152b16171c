{{- define "tidecast.bucket" }}s3://{{ .Values.s3.bucket | default "tidecast" }}{{ end }}

{{- define "tidecast.settings" -}}
MLFLOW_TRACKING_URI: http://{{ include "tidecast.host" (list . "mlflow") }}:5000
TIDECAST_LAKE: {{ include "tidecast.bucket" . }}/lake
AWS_DEFAULT_REGION: {{ quote .Values.s3.region }}
{{- if not .Values.s3.bucket }}
{{- if or .Values.s3.endpoint .Values.s3.existingSecret }}{{ fail "To use your own S3, set s3.bucket too." }}{{ end }}
AWS_ENDPOINT_URL: http://{{ include "tidecast.host" (list . "s3") }}:8333
{{- else if .Values.s3.endpoint }}
AWS_ENDPOINT_URL: {{ quote .Values.s3.endpoint }}
{{- end }}
{{- end }}

{{- range include "tidecast.namespaces" . | splitList " " }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ set (include "tidecast.metadata" (list $ "settings") | fromJson) "namespace" . | toJson }}
data: {{- include "tidecast.settings" $ | nindent 2 }}
{{- end }}
