# For the local test cluster: its own images, and requests that fit two cores.
image: {repository: localhost/tidecast, tag: local, pullPolicy: Never}
postgres: {trial: &store {image: "localhost/stores:local", resources: {requests: {cpu: 20m}}}}
valkey: {trial: *store}
s3: {trial: *store}
api: {replicas: 1, resources: &small {requests: {cpu: 50m}}}
triton: {resources: *small}
live: {resources: *small}
monitor: {resources: *small, every: 5}
dashboard: {resources: *small}
mlflow: {resources: *small}
training: {resources: *small}
