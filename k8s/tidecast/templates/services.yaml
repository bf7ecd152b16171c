{{- define "tidecast.get" }}{"httpGet": {"path": "{{ first . }}", "port": "{{ last . }}"}}{{ end }}
{{- $stores := list "databases" "bucket" }}
{{- $guarded := list "token" "auth" "postgres" "valkey" "s3" }}
{{- $triton := dict "TIDECAST_TRITON" (printf "%s:8001" (include "tidecast.host" (list . "triton"))) }}
{{- $repository := dict "TIDECAST_TRITON_REPOSITORY" (printf "%s/triton" (include "tidecast.bucket" .))
  "TIDECAST_TRITON_BACKEND" (.Values.gpu.enabled | ternary .Values.gpu.tritonBackend "python") }}
{{- $metrics := dict "tcpSocket" (dict "port" "metrics") }}

{{- include "tidecast.service" (dict "root" . "component" "api" "scaling" .Values.api "resources" .Values.api.resources
  "command" (list "tidecast" "serve" "--host" "0.0.0.0" "--port" "8000" "--no-live")
  "secrets" $guarded "env" $triton "waits" $stores "ports" (dict "http" 8000)
  "ready" (include "tidecast.get" (list "/readyz" "http") | fromJson)
  "alive" (include "tidecast.get" (list "/healthz" "http") | fromJson)) }}

{{- include "tidecast.service" (dict "root" . "component" "live" "resources" .Values.live.resources
  "command" (list "tidecast" "live" "--host" "0.0.0.0" "--metrics-port" "9100")
  "env" (merge (dict "TIDECAST_TRITON" (printf "%s:8001" (include "tidecast.host" (list . "tritons")))) $repository)
  "waits" $stores "ports" (dict "metrics" 9100) "ready" $metrics) }}

{{- include "tidecast.service" (dict "root" . "component" "monitor" "resources" .Values.monitor.resources
  "command" (list "tidecast" "monitor" "--watch" "--every" (toString .Values.monitor.every) "--host" "0.0.0.0" "--metrics-port" "9100")
  "account" "monitor" "mounts" (list "job") "kubeflow" true "env" $triton
  "waits" $stores "ports" (dict "metrics" 9100) "ready" $metrics) }}

{{- if .Values.dashboard.enabled }}
{{- include "tidecast.service" (dict "root" . "component" "dashboard" "resources" .Values.dashboard.resources
  "command" (list "tidecast" "dashboard" "--host" "0.0.0.0" "--port" "8501")
  "secrets" $guarded "env" $triton "ports" (dict "http" 8501)
  "ready" (include "tidecast.get" (list "/_stcore/health" "http") | fromJson)) }}
{{- end }}

{{- $host := include "tidecast.host" (list . "mlflow") }}
{{- include "tidecast.service" (dict "root" . "component" "mlflow" "resources" .Values.mlflow.resources
  "command" (list "sh" "-ec" (.Files.Get "files/mlflow.sh"))
  "env" (dict "MLFLOW_ARTIFACTS_DESTINATION" (printf "%s/mlflow" (include "tidecast.bucket" .))
    "MLFLOW_SERVER_ALLOWED_HOSTS" (printf "%s:5000,localhost:*,127.0.0.1:*" $host))
  "secrets" (list "mlflow" "s3") "waits" $stores "ports" (dict "http" 5000)
  "ready" (include "tidecast.get" (list "/health" "http") | fromJson)) }}

{{- $start := list "tidecast" "triton" "start" "--host" "0.0.0.0" }}
{{- if .Values.gpu.enabled }}
{{- $path := $repository.TIDECAST_TRITON_REPOSITORY }}
{{- with (include "tidecast.settings" . | fromYaml).AWS_ENDPOINT_URL }}{{ $path = printf "s3://%s/%s" (trimSuffix "/" .) (trimPrefix "s3://" $path) }}{{ end }}
{{- $start = list "tritonserver" (print "--model-repository=" $path) "--model-control-mode=explicit" "--load-model=*"
  "--http-port=8010" "--exit-on-error=false" "--strict-readiness=false" "--disable-auto-complete-config" }}
{{- end }}
{{- include "tidecast.service" (dict "root" . "component" "triton" "scaling" .Values.triton "resources" .Values.triton.resources
  "command" $start
  "gpuImage" (.Values.gpu.tritonImage | default (printf "%s-triton" (include "tidecast.image" .)))
  "env" (merge (dict "NVIDIA_TF32_OVERRIDE" "0") $repository) "secrets" (list "s3") "waits" (list "bucket" "repository")
  "ports" (dict "grpc" 8001 "http" 8010 "metrics" 8002)
  "ready" (include "tidecast.get" (list "/v2/health/ready" "http") | fromJson)
  "alive" (include "tidecast.get" (list "/v2/health/live" "http") | fromJson)) }}
---
# A call to load a model reaches one replica, so the live step finds them all through this.
apiVersion: v1
kind: Service
metadata: {{ include "tidecast.metadata" (list . "tritons") }}
spec:
  clusterIP: None
  selector: {{ include "tidecast.labels" (list . "triton") }}
  ports: [{name: grpc, port: 8001}]
