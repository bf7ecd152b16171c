{{/*
A Deployment and what goes with it. Takes what tidecast.pod takes, and:
  component
  ports      name -> number
  ready, alive   probes
  scaling    values with replicas and autoscaling; without it there are `replicas` pods or one, and the old end before the new start
*/}}
{{- define "tidecast.service" -}}
{{- $id := list .root .component }}{{ $scales := and .scaling .scaling.autoscaling.enabled -}}
{{- $container := dict -}}
{{- if .ports }}
{{- $ports := list }}{{ range $name, $port := .ports }}{{ $ports = append $ports (dict "name" $name "containerPort" $port) }}{{ end }}
{{- $container = set (include "tidecast.probes" (list .ready (.alive | default .ready)) | fromYaml) "ports" $ports }}
{{- end }}
{{- /* Requests still arrive for a moment after a pod has left its Service. */}}
{{- if .scaling }}{{ $_ := set $container "lifecycle" (dict "preStop" (dict "sleep" (dict "seconds" 3))) }}{{ end }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ include "tidecast.metadata" $id }}
spec:
  {{- if not .scaling }}
  replicas: {{ .replicas | default 1 }}
  strategy: {type: Recreate}
  {{- else if not $scales }}
  replicas: {{ .scaling.replicas }}
  {{- end }}
  selector: {matchLabels: {{ include "tidecast.labels" $id }}}
  template:
    metadata:
      labels: {{ include "tidecast.labels" $id }}
      annotations: {checksum/settings: {{ include "tidecast.settings" .root | sha256sum }}}
    spec:
      {{- if .scaling }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {matchLabels: {{ include "tidecast.labels" $id }}}
      {{- end }}
      {{- include "tidecast.pod" (set . "container" $container) | nindent 6 }}
{{- with .ports }}
---
apiVersion: v1
kind: Service
metadata: {{ include "tidecast.metadata" $id }}
spec:
  selector: {{ include "tidecast.labels" $id }}
  ports:
    {{- range $name, $port := . }}
    - {name: {{ $name }}, port: {{ $port }}, targetPort: {{ $name }}}
    {{- end }}
{{- end }}
{{- if .scaling }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{ include "tidecast.metadata" $id }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector: {matchLabels: {{ include "tidecast.labels" $id }}}
{{- end }}
{{- if $scales }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{ include "tidecast.metadata" $id }}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: {{ include "tidecast.name" .root }}-{{ .component }}}
  minReplicas: {{ .scaling.replicas }}
  maxReplicas: {{ max .scaling.replicas .scaling.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource: {name: cpu, target: {type: Utilization, averageUtilization: {{ .scaling.autoscaling.cpuPercent }}}}
{{- end }}
{{- end }}
