"""Print a model's latest forecast: python serving/client.py NAME [URL]. It needs only the standard library."""

import json
import os
import sys
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

TIMEOUT_SECONDS = 10


def forecast(name: str, url: str = "http://127.0.0.1:8000", bars: list[dict] | None = None) -> list[dict]:
    """Return one row per horizon: from the series that the model follows, or from your own `bars`, oldest first."""
    request = Request(f"{url}/v1/models/{quote(name, safe='')}/forecast")
    if bars:
        request.data = json.dumps({"bars": bars}).encode()
    token = os.environ.get("TIDECAST_TOKEN")
    if token:
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response:
            return json.load(response)["forecasts"]
    except HTTPError as error:
        raise RuntimeError(f"{error.code}: {json.load(error)['detail']}") from None


if __name__ == "__main__":
    for row in forecast(*sys.argv[1:3]):
        print("{target_time}: {point:.6g}, 90% interval {q05:.6g} to {q95:.6g} (version {version})".format_map(row))
