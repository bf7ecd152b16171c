from tidecast.runtime.background_process import has_process_exited, start_process, stop_process


def test_stopping_a_process_ends_its_children_too(workspace, tmp_path, monkeypatch):
    executable = tmp_path / "runner"
    executable.write_text("#!/bin/sh\n/bin/sleep 60 &\nwait\n")
    executable.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(executable))
    settings = workspace.settings
    stop_process(settings, "run")  # It has not started.

    start_process(settings, "run", [])
    assert not has_process_exited(settings, "run")
    stop_process(settings, "run")
    assert has_process_exited(settings, "run")
    stop_process(settings, "run")
