{{/* One pod on a volume that outlives the release. Takes root, component, user, port, script and probe. */}}
{{- define "tidecast.store" }}
{{- $id := list .root .component }}{{ $trial := (get .root.Values .component).trial }}
{{- $probe := .probe | default (dict "tcpSocket" (dict "port" .port)) }}
---
apiVersion: v1
kind: Service
metadata: {{ include "tidecast.metadata" $id }}
spec:
  selector: {{ include "tidecast.labels" $id }}
  ports: [{name: {{ .component }}, port: {{ .port }}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{ include "tidecast.metadata" $id }}
spec:
  serviceName: {{ include "tidecast.name" .root }}-{{ .component }}
  selector: {matchLabels: {{ include "tidecast.labels" $id }}}
  template:
    metadata: {labels: {{ include "tidecast.labels" $id }}}
    spec:
      automountServiceAccountToken: false
      {{- include "tidecast.placement" (list .root .user .root.Values) | nindent 6 }}
      containers:
        - name: main
          image: {{ $trial.image }}
          command: [sh, -ec, {{ toJson .script }}]
          workingDir: /data
          envFrom: [{secretRef: {name: {{ include "tidecast.secret" $id }}}}]
          ports: [{containerPort: {{ .port }}}]
          resources: {{ toJson $trial.resources }}
          volumeMounts: [{name: data, mountPath: /data}, {name: tmp, mountPath: /tmp}]
          {{- include "tidecast.restricted" .root | nindent 10 }}
          {{- include "tidecast.probes" (list $probe $probe) | nindent 10 }}
      volumes: [{name: tmp, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ $trial.size }}}}
        {{- with $trial.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
{{- end }}

{{- if not .Values.postgres.existingSecret }}
{{- include "tidecast.store" (dict "root" . "component" "postgres" "user" 999 "port" 5432
  "script" (.Files.Get "files/postgres.sh")
  "probe" (dict "exec" (dict "command" (list "pg_isready" "--host=127.0.0.1" "--username=tidecast" "--dbname=postgres")))) }}
{{- end }}
{{- if not .Values.valkey.existingSecret }}
{{- include "tidecast.store" (dict "root" . "component" "valkey" "user" 999 "port" 6379 "script" (.Files.Get "files/valkey.sh")) }}
{{- end }}
{{- if not .Values.s3.bucket }}
{{- include "tidecast.store" (dict "root" . "component" "s3" "user" 1000 "port" 8333 "script" (.Files.Get "files/seaweedfs.sh")) }}
{{- end }}
