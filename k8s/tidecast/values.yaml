# docs/deployment.md explains these. Unknown keys are refused.

image:
  repository: tidecast # built from infra/Dockerfile
  tag: "" # by default the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# Each model is ingested on a schedule, trained once, and from then on retrained by the monitor.
models: {}
#  eth:
#    schedule: "*/5 * * * *"
#    spec:
#      source: binance:ETH/USDT
#      reading: {interval: 1h, since: "2022-01-01"}
#      horizons: [1, 24]

# Python files that a spec names under `plugins`, by file name.
plugins: {}

# Other series to keep fresh in the lake, such as those that a spec joins as `outside`.
series: {}
#  btc: {source: "binance:BTC/USDT", options: [--interval, 1h], schedule: "*/5 * * * *"}

# Bars from exchanges' websockets, as each closes. A model takes them with `source: lake:NAME`.
feed:
  sources: [] # such as eth=binance:ETH/USDT
  options: [] # such as [--interval, 1m]
  resources: {requests: {cpu: 100m, memory: 384Mi}}

# Trades and quotes through your own Kafka and Flink.
kafka:
  servers: ""
  prefix: tidecast
  existingSecret: "" # with client.properties (librdkafka's names) and flink.properties (Java's)
  sources: [] # such as binance:ETH/USDT
  consumer: {replicas: 1, options: []}
  flink:
    host: "" # of your session cluster; without it, submit the job yourself
    port: 8081
    image: "" # Flink 2 with the Kafka SQL connector in its lib/
    options: []

auth:
  existingSecret: "" # with TIDECAST_TOKEN and, if wanted, TIDECAST_WEBHOOK; by default a token is generated

# Each store runs here as one pod, for a trial, until you name your own.
postgres:
  existingSecret: "" # with TIDECAST_LEDGER, TIDECAST_STUDIES and MLFLOW_BACKEND_STORE_URI
  trial:
    image: postgres:18
    size: 10Gi
    storageClass: ""
    resources: {requests: {cpu: 100m, memory: 256Mi}}
valkey:
  existingSecret: "" # with TIDECAST_ONLINE
  trial:
    image: valkey/valkey:9
    size: 1Gi
    storageClass: ""
    resources: {requests: {cpu: 50m, memory: 64Mi}}
s3:
  bucket: ""
  region: us-east-1
  endpoint: "" # for a store other than AWS
  existingSecret: "" # with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; leave it empty to use a cloud role
  trial:
    image: chrislusf/seaweedfs:4.18
    size: 50Gi
    storageClass: ""
    resources: {requests: {cpu: 100m, memory: 256Mi}}

serviceAccount:
  annotations: {} # such as eks.amazonaws.com/role-arn

api:
  replicas: 2 # the fewest, if it scales
  autoscaling: {enabled: true, maxReplicas: 8, cpuPercent: 70}
  resources: {requests: {cpu: 250m, memory: 512Mi}, limits: {memory: 2Gi}}
triton:
  replicas: 1
  autoscaling: {enabled: false, maxReplicas: 4, cpuPercent: 70}
  resources: {requests: {cpu: 250m, memory: 1Gi}}
live:
  resources: {requests: {cpu: 100m, memory: 768Mi}, limits: {memory: 4Gi}}
monitor:
  every: 60 # seconds
  resources: {requests: {cpu: 100m, memory: 768Mi}, limits: {memory: 4Gi}}
dashboard:
  enabled: true
  resources: {requests: {cpu: 50m, memory: 384Mi}, limits: {memory: 2Gi}}
mlflow:
  resources: {requests: {cpu: 100m, memory: 512Mi}, limits: {memory: 2Gi}}
ingest:
  resources: {requests: {cpu: 100m, memory: 512Mi}}
training:
  deadline: 21600 # seconds for one Job
  resources: {requests: {cpu: "1", memory: 2Gi}}

# For every pod but those on GPU nodes.
nodeSelector: {}
tolerations: []
# More variables for every Tidecast pod, as Kubernetes writes them.
env: []

# Triton and training on GPU nodes.
gpu:
  enabled: false
  resource: nvidia.com/gpu
  nodeSelector: {nvidia.com/gpu.present: "true"}
  tolerations: [{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]
  trainingImage: "" # by default the image with -cuda after its tag
  tritonImage: "" # built from serving/Dockerfile; by default the image with -triton after its tag
  tritonBackend: onnxruntime # or tensorrt

# Retraining through an existing Kubeflow Pipelines. Without an endpoint, it runs as a Job.
kubeflow:
  endpoint: "" # such as http://ml-pipeline.kubeflow:8888
  multiUser: false
  namespace: "" # where tasks run: a profile's namespace, or Kubeflow's own; by default the release's
  serviceAccount: "" # of the tasks; by default Kubeflow's pipeline-runner, or default-editor if multiUser
  pipelineRoot: "" # by default Kubeflow's own

networkPolicy:
  enabled: true
  clients: [] # peers that may reach the API and the dashboard; by default all, since both ask for the token

ingress:
  enabled: false
  className: ""
  annotations: {}
  apiHost: ""
  dashboardHost: ""
  tlsSecret: "" # may be empty if the controller holds the certificate

prometheus:
  enabled: false # ServiceMonitors and alert rules, for the Prometheus Operator
  namespace: monitoring # whose pods may scrape
  labels: {} # that your Prometheus selects by
grafana:
  enabled: true # a ConfigMap of dashboards, for Grafana's sidecar
  labels: {grafana_dashboard: "1"}
