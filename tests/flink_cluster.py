"""Runs the Flink job on PyFlink's mini-cluster, with directories in place of topics. See .ci/flink.sh."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CLUSTER_SETTINGS = {
    "jobmanager.bind-host": "127.0.0.1",
    "taskmanager.bind-host": "127.0.0.1",
    "rest.bind-address": "127.0.0.1",
    "rest.address": "127.0.0.1",
    "parallelism.default": "1",
}


@contextmanager
def run_flink_job(directory, lateness_seconds=2, continuous=False, settings=None):
    """Yield the job's process, which reads `directory/ticks` and writes `directory/bars` and `directory/dead`.

    The job ends with its input files, unless it is `continuous`. It then prints its running time in seconds.
    """
    from tidecast.feeds.flink_job import JOB_SETTINGS, render_job

    source_options = {"connector": "filesystem", "format": "raw"}
    sink_options = {"connector": "filesystem", "format": "json"}
    job_settings = JOB_SETTINGS | CLUSTER_SETTINGS
    if continuous:
        source_options["source.monitor-interval"] = "100 ms"
        sink_options["sink.rolling-policy.rollover-interval"] = "200 ms"
        sink_options["sink.rolling-policy.check-interval"] = "200 ms"
        job_settings["execution.checkpointing.interval"] = "300 ms"
    script = render_job(
        ticks_table=source_options | {"path": str(directory / "ticks")},
        bars_table=sink_options | {"path": str(directory / "bars")},
        dead_letters_table=sink_options | {"path": str(directory / "dead")},
        lateness_seconds=lateness_seconds,
        settings=job_settings | (settings or {}),
    )
    script_path = directory / "job.sql"
    script_path.write_text(script)
    environment = os.environ | {"PYTHONPATH": os.environ["TIDECAST_TEST_FLINK"], "FLINK_LOG_DIR": str(directory)}
    command = [sys.executable, "-P", __file__, script_path]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, start_new_session=True) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


def read_sink_rows(directory):
    """Return the rows that a filesystem sink has committed."""
    return [json.loads(line) for path in sorted(directory.glob("part-*")) for line in path.read_text().splitlines()]


def execute_script(script_path):
    """Execute a script as Flink's SQL client would. PyFlink's wheel lacks a jar that the client needs."""
    from pyflink.java_gateway import get_gateway

    # The Java API is used, since the Python one imports Apache Beam for user-defined functions, which the job lacks.
    flink = get_gateway().jvm.org.apache.flink
    script = re.sub(r"(?m)^--.*", "", script_path.read_text())
    configuration = flink.configuration.Configuration()
    for key, value in re.findall(r"(?m)^SET '(.*)' = '(.*)';", script):
        configuration.setString(key, value)
    table_environment = flink.table.api.TableEnvironment.create(configuration)
    definitions, keyword, inserts = re.sub(r"(?m)^SET .*", "", script).partition("EXECUTE STATEMENT SET")
    for statement in definitions.split(";")[:-1]:
        table_environment.executeSql(statement)
    job = table_environment.executeSql(keyword + inserts.rstrip().removesuffix(";")).getJobClient().get()
    print(job.getJobExecutionResult().get().getNetRuntime() / 1000)


if __name__ == "__main__":
    execute_script(Path(sys.argv[1]))
