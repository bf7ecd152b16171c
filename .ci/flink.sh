# shellcheck shell=bash
# Sourced from the repository root. Installs PyFlink, whose jars the tests run as a mini-cluster.
# Its pins clash with ours, and only Python functions need them, so it gets a folder and the few libraries it imports.
if [ ! -d .services/flink/py4j ]; then
    .venv/bin/python -m uv pip install --quiet --python .venv/bin/python --no-deps --target .services/flink \
        apache-flink==2.3.0 apache-flink-libraries==2.3.0 py4j==0.10.9.7 avro ruamel.yaml
fi
command -v java >/dev/null || { apt-get update -qq && apt-get install -y -qq default-jre-headless; }
export TIDECAST_TEST_FLINK=$PWD/.services/flink
