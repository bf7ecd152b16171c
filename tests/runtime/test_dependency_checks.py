import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support import expect_error

from tidecast.core.settings import Settings
from tidecast.runtime.dependency_checks import check_mlflow


class UnavailableHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.authorization = self.headers["Authorization"]
        self.send_error(503)


@pytest.mark.parametrize(("typed", "password"), [("s3cret", "s3cret"), ("s3%40cret", "s3@cret"), ("s3/c@t", "s3/c@t")])
def test_password_in_the_mlflow_uri_is_sent_and_never_printed(typed, password):
    with HTTPServer(("127.0.0.1", 0), UnavailableHandler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        uri = f"http://user:{typed}@127.0.0.1:{server.server_port}"
        with expect_error("http_request_failed") as error_info:
            check_mlflow(Settings().with_overrides(mlflow_tracking_uri=uri))
    assert server.authorization == f"Basic {base64.b64encode(f'user:{password}'.encode()).decode()}"
    assert "s3" not in str(error_info.value)
