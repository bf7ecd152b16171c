import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import simulate_bars

from tidecast.monitoring.launchers import local


@pytest.fixture
def high_volatility_bars(live_bars):
    """`live_bars`, with four times the volatility in the last 150."""
    return simulate_bars(signal=0.3, break_at=1350, break_volatility=4).assign(timestamp=live_bars["timestamp"])


@pytest.fixture
def launched_runs(monkeypatch):
    """The run names of the attempts given to the local launcher, which starts no process."""
    run_names = []
    monkeypatch.setattr(local, "launch_attempt", lambda settings, attempt, spec: run_names.append(attempt.run))
    return run_names


@pytest.fixture
def webhook_events(monkeypatch):
    """The `event` of each request to a loopback server that `TIDECAST_WEBHOOK` points at."""
    events = []

    class WebhookHandler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            events.append(json.loads(body)["event"])
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), WebhookHandler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("TIDECAST_WEBHOOK", f"http://127.0.0.1:{server.server_port}")
        yield events
        server.shutdown()
