"""Speed and accuracy against peers. Run one with `python -m benchmarks.NAME`."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the servers and the browser that the tests use
