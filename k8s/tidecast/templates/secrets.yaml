{{/* (root, secret, key) -> the stored value, or a new one. Upgrades and reinstalls keep it. */}}
{{- define "tidecast.generated" -}}
{{- $stored := lookup "v1" "Secret" (first .).Release.Namespace (include "tidecast.secret" (initial .)) -}}
{{- dig "data" (last .) "" $stored | b64dec | default (randAlphaNum 40) -}}
{{- end }}

{{- $secrets := dict }}
{{- if not .Values.auth.existingSecret }}
{{- $_ := set $secrets "auth" (dict "TIDECAST_TOKEN" (include "tidecast.generated" (list . "auth" "TIDECAST_TOKEN"))) }}
{{- end }}
{{- if not .Values.postgres.existingSecret }}
{{- $password := include "tidecast.generated" (list . "postgres" "PGPASSWORD") }}
{{- $server := printf "postgresql+psycopg://tidecast:%s@%s:5432" $password (include "tidecast.host" (list . "postgres")) }}
{{- $_ := set $secrets "postgres" (dict "PGHOST" "127.0.0.1" "PGUSER" "tidecast" "PGPASSWORD" $password
  "TIDECAST_LEDGER" (print $server "/ledger") "TIDECAST_STUDIES" (print $server "/studies")
  "MLFLOW_BACKEND_STORE_URI" (print $server "/mlflow")) }}
{{- end }}
{{- if not .Values.valkey.existingSecret }}
{{- $password := include "tidecast.generated" (list . "valkey" "password") }}
{{- $_ := set $secrets "valkey" (dict "password" $password
  "TIDECAST_ONLINE" (printf "redis://:%s@%s:6379" $password (include "tidecast.host" (list . "valkey")))) }}
{{- end }}
{{- if not .Values.s3.bucket }}
{{- $_ := set $secrets "s3" (dict "AWS_ACCESS_KEY_ID" "tidecast"
  "AWS_SECRET_ACCESS_KEY" (include "tidecast.generated" (list . "s3" "AWS_SECRET_ACCESS_KEY"))) }}
{{- end }}

{{- range $namespace := include "tidecast.namespaces" . | splitList " " }}
{{- range $name, $data := $secrets }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "tidecast.secret" (list $ $name) }}
  namespace: {{ $namespace }}
  labels: {{ include "tidecast.labels" (list $ $name) }}
  {{- if eq $namespace $.Release.Namespace }}
  annotations: {helm.sh/resource-policy: keep} # The volumes outlive the release, and open only with these.
  {{- end }}
data:
  {{- range $key, $value := $data }}
  {{ $key }}: {{ b64enc $value }}
  {{- end }}
{{- end }}
{{- end }}
