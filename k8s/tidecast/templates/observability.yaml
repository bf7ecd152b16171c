{{- if .Values.prometheus.enabled }}
{{- $kafka := .Values.kafka }}
{{- range list "api" "live" "monitor" "triton" (and .Values.feed.sources "feed") (and $kafka.sources "ticks") (and $kafka.servers "consumer") | compact }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ merge (include "tidecast.metadata" (list $ .) | fromJson) (pick $.Values.prometheus "labels") | toJson }}
spec:
  selector: {matchLabels: {{ include "tidecast.labels" (list $ .) }}}
  endpoints:
    {{- if eq . "api" }}
    - port: http
      authorization: {credentials: {name: {{ include "tidecast.secret" (list $ "auth") }}, key: TIDECAST_TOKEN}}
    {{- else }}
    - port: metrics
    {{- end }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ merge (include "tidecast.metadata" (list . "alerts") | fromJson) (pick .Values.prometheus "labels") | toJson }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.grafana.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ merge (include "tidecast.metadata" (list . "dashboards") | fromJson) (pick .Values.grafana "labels") | toJson }}
data: {{- (.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
