{{- if .Values.networkPolicy.enabled }}
{{- $own := include "tidecast.labels" (list . "") }}
{{- range include "tidecast.namespaces" . | splitList " " }}
---
# Every pod accepts this installation's own pods and pipeline tasks, and unless a policy below adds to that, no other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ set (include "tidecast.metadata" (list $ "internal") | fromJson) "namespace" . | toJson }}
spec:
  podSelector: {matchLabels: {{ $own }}}
  policyTypes: [Ingress]
  ingress:
    - from:
        {{- range include "tidecast.namespaces" $ | splitList " " }}
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: {{ quote . }}}}
          podSelector: {matchLabels: {{ $own }}}
        {{- end }}
{{- end }}

{{- $clients := .Values.networkPolicy.clients }}
{{- $opened := list (list "api" "api" "http" $clients) (list "dashboard" "dashboard" "http" $clients) }}
{{- if .Values.prometheus.enabled }}
{{- $scraper := list (dict "namespaceSelector" (dict "matchLabels" (dict "kubernetes.io/metadata.name" .Values.prometheus.namespace))) }}
{{- $opened = concat $opened (list (list "metrics" "" "metrics" $scraper) (list "api-metrics" "api" "http" $scraper)) }}
{{- end }}
{{- range $opened }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{ include "tidecast.metadata" (list $ (first .)) }}
spec:
  podSelector: {matchLabels: {{ include "tidecast.labels" (list $ (index . 1)) }}}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: {{ index . 2 }}}]
      {{- with last . }}
      from: {{ toJson . }}
      {{- end }}
{{- end }}
{{- end }}

{{- with .Values.ingress }}{{ if .enabled }}
{{- $hosts := dict }}
{{- with .apiHost }}{{ $_ := set $hosts "api" . }}{{ end }}
{{- with and $.Values.dashboard.enabled .dashboardHost }}{{ $_ := set $hosts "dashboard" . }}{{ end }}
{{- if not $hosts }}{{ fail "Set ingress.apiHost or ingress.dashboardHost." }}{{ end }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ include "tidecast.name" $ }}
  labels: {{ include "tidecast.labels" (list $ "") }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .tlsSecret }}
  tls: [{secretName: {{ quote . }}, hosts: {{ values $hosts | sortAlpha | toJson }}}]
  {{- end }}
  rules:
    {{- range $component, $host := $hosts }}
    - host: {{ quote $host }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend: {service: {name: {{ include "tidecast.name" $ }}-{{ $component }}, port: {name: http}}}
    {{- end }}
{{- end }}{{ end }}
