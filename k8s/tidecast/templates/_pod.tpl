{{/*
The spec of a pod that runs Tidecast. Takes a dict:
  root, command, resources
  account    the suffix of its ServiceAccount; only such a pod gets a token for Kubernetes' API
  secrets    what it reads of token, auth (the webhook), postgres, valkey, s3 and mlflow; by default the middle four
  waits      what must answer before it starts: databases, bucket, repository, mlflow
  gpuImage   the image that it runs on a GPU node, if those are enabled
  mounts     the ConfigMaps job and models, and the Secret kafka
  kubeflow   whether it calls Kubeflow
  env, and container, which is merged into its container
*/}}
{{- define "tidecast.pod" -}}
{{- $root := .root }}{{ $values := .root.Values }}{{ $name := include "tidecast.name" .root -}}
{{- $gpu := and $values.gpu.enabled .gpuImage -}}
{{- $kubeflow := and .kubeflow $values.kubeflow.endpoint -}}
{{- $image := $gpu | default (include "tidecast.image" $root) -}}
{{- $resources := deepCopy .resources -}}
{{- if $gpu }}{{ $_ := merge $resources (dict "limits" (dict $values.gpu.resource 1)) }}{{ end -}}
serviceAccountName: {{ $name }}{{ with .account }}-{{ . }}{{ end }}
automountServiceAccountToken: {{ not (empty .account) }}
{{ include "tidecast.placement" (list $root 10001 ($gpu | empty | ternary $values $values.gpu)) }}
{{- with .waits }}
initContainers:
  - name: wait
    image: {{ include "tidecast.image" $root }}
    command: {{ concat (list "tidecast" "cluster" "wait") . | toJson }}
    env: {{- include "tidecast.env" $ | trim | nindent 6 }}
    resources: {requests: {cpu: 10m, memory: 128Mi}}
    volumeMounts: [{name: tmp, mountPath: /tmp}]
    {{- include "tidecast.restricted" $root | nindent 4 }}
{{- end }}
containers:
  - name: main
    image: {{ $image }}
    command: {{ toJson .command }}
    resources: {{ toJson $resources }}
    {{- include "tidecast.restricted" $root | nindent 4 }}
    {{- with .container }}{{ toYaml . | nindent 4 }}{{ end }}
    env:
      {{- include "tidecast.env" . | trim | nindent 6 }}
      {{- if has "job" .mounts }}
      - {name: TIDECAST_JOB_TEMPLATE, value: /etc/tidecast/job/job.yaml}
      {{- end }}
      {{- if $kubeflow }}
      - {name: TIDECAST_KFP_ENDPOINT, value: {{ quote $values.kubeflow.endpoint }}}
      - {name: TIDECAST_KFP_PREFIX, value: {{ $name }}}
      - {name: TIDECAST_KFP_ROOT, value: {{ quote $values.kubeflow.pipelineRoot }}}
      - {name: TIDECAST_KFP_ACCOUNT, value: {{ include "tidecast.taskAccount" $root }}}
      {{- if $values.kubeflow.multiUser }}
      - {name: TIDECAST_KFP_NAMESPACE, value: {{ include "tidecast.taskNamespace" $root }}}
      - {name: KF_PIPELINES_SA_TOKEN_PATH, value: /var/run/secrets/kubeflow/pipelines/token}
      {{- end }}
      {{- end }}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      - {name: shm, mountPath: /dev/shm}
      {{- range .mounts }}
      - {name: {{ . }}, mountPath: /etc/tidecast/{{ . }}, readOnly: true}
      {{- end }}
      {{- if and $kubeflow $values.kubeflow.multiUser }}
      - {name: kubeflow, mountPath: /var/run/secrets/kubeflow/pipelines, readOnly: true}
      {{- end }}
volumes:
  - {name: tmp, emptyDir: {}}
  - {name: shm, emptyDir: {medium: Memory}} # Triton's Python backend and NCCL outgrow the default 64 MiB.
  {{- range .mounts }}
  {{- if eq . "kafka" }}
  - {name: kafka, secret: {secretName: {{ $values.kafka.existingSecret }}}}
  {{- else }}
  - {name: {{ . }}, configMap: {name: {{ $name }}-{{ . }}}}
  {{- end }}
  {{- end }}
  {{- if and $kubeflow $values.kubeflow.multiUser }}
  - name: kubeflow
    projected:
      sources: [{serviceAccountToken: {path: token, audience: pipelines.kubeflow.org, expirationSeconds: 3600}}]
  {{- end }}
{{- end }}

{{/* Each variable by name, since a Kubeflow task cannot take a whole ConfigMap or Secret. */}}
{{- define "tidecast.env" -}}
{{- $root := .root }}{{ $wanted := .secrets | default (list "auth" "postgres" "valkey" "s3") -}}
{{- $settings := list "MLFLOW_TRACKING_URI" "TIDECAST_LAKE" "AWS_DEFAULT_REGION" "AWS_ENDPOINT_URL" -}}
{{- range $settings }}
- {name: {{ . }}, valueFrom: {configMapKeyRef: {name: {{ include "tidecast.name" $root }}-settings, key: {{ . }}, optional: true}}}
{{- end }}
{{- range list
  (list "token" "auth" "TIDECAST_TOKEN" false) (list "auth" "auth" "TIDECAST_WEBHOOK" true)
  (list "postgres" "postgres" "TIDECAST_LEDGER" false) (list "postgres" "postgres" "TIDECAST_STUDIES" false)
  (list "mlflow" "postgres" "MLFLOW_BACKEND_STORE_URI" false) (list "valkey" "valkey" "TIDECAST_ONLINE" false)
  (list "s3" "s3" "AWS_ACCESS_KEY_ID" (not $root.Values.s3.existingSecret))
  (list "s3" "s3" "AWS_SECRET_ACCESS_KEY" (not $root.Values.s3.existingSecret)) }}
{{- if has (first .) $wanted }}
- {name: {{ index . 2 }}, valueFrom: {secretKeyRef: {name: {{ include "tidecast.secret" (list $root (index . 1)) }}, key: {{ index . 2 }}, optional: {{ last . }}}}}
{{- end }}
{{- end }}
{{- range $key, $value := .env }}
- {name: {{ $key }}, value: {{ quote $value }}}
{{- end }}
{{- range $root.Values.env }}
- {{ toJson . }}
{{- end }}
{{- end }}

{{/* (root, user, values with a nodeSelector and tolerations) */}}
{{- define "tidecast.placement" -}}
{{- $user := index . 1 -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ $user }}
  runAsGroup: {{ $user }}
  fsGroup: {{ $user }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets: {{ range . }}
  - name: {{ quote . }}
{{- end }}
{{- end }}
{{- range $key, $value := pick (last .) "nodeSelector" "tolerations" }}{{ with $value }}
{{ $key }}: {{ toJson . }}
{{- end }}{{ end }}
{{- end }}

{{- define "tidecast.restricted" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
{{- end }}

{{/* (ready, alive) -> a container's probes. A start may take ten minutes. */}}
{{- define "tidecast.probes" -}}
startupProbe: {{ merge (dict "periodSeconds" 2 "failureThreshold" 300 "timeoutSeconds" 5) (last .) | toJson }}
readinessProbe: {{ merge (dict "periodSeconds" 5 "timeoutSeconds" 5) (first .) | toJson }}
livenessProbe: {{ merge (dict "periodSeconds" 20 "failureThreshold" 6 "timeoutSeconds" 10) (last .) | toJson }}
{{- end }}

{{/* The spec of a training Job. Takes root, command, and optionally mounts and waits. */}}
{{- define "tidecast.training" -}}
{{- $values := .root.Values -}}
{{- $image := $values.gpu.trainingImage | default (printf "%s-cuda" (include "tidecast.image" .root)) -}}
{{- $pod := dict "account" "training" "resources" $values.training.resources "gpuImage" $image "mounts" (list "job")
  "secrets" (list "auth" "postgres" "s3") -}}
backoffLimit: 2
activeDeadlineSeconds: {{ int $values.training.deadline }}
podReplacementPolicy: Failed
podFailurePolicy:
  rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
template:
  metadata:
    labels: {{ include "tidecast.labels" (list .root "training") | fromJson | merge (dict "sidecar.istio.io/inject" "false") | toJson }}
    annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}
  spec:
    restartPolicy: Never
    subdomain: {{ include "tidecast.name" .root }}-workers
    {{- include "tidecast.pod" (set (merge (omit . "root") $pod) "root" .root) | nindent 4 }}
{{- end }}
