"""The `tidecast` command. Each command imports its libraries when it runs, so that `--help` is fast."""

import atexit
import gc
import os
import pkgutil
import sys
from importlib import import_module

from tidecast.cli.app import HELP_PANELS, app
from tidecast.core.allocator import enable_memory_retention
from tidecast.core.errors import TidecastError
from tidecast.registry.feast_plugin import enable_feast_plugin_skip

USER_ERROR_EXIT_STATUS = 2
GC_THRESHOLD_ALLOCATIONS = 100_000

# Importing a module of this package registers its commands.
for _module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{_module.name}")
app.registered_commands.sort(key=lambda command: HELP_PANELS.index(command.rich_help_panel))


def main() -> None:
    """Run the command that `sys.argv` names. An expected error is printed as one message."""
    _configure_process()
    try:
        app()
    except (TidecastError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(USER_ERROR_EXIT_STATUS)


def _configure_process() -> None:
    """Apply the process-wide tuning that is appropriate in our own command, and not in a user's program."""
    # Idle OpenMP threads spin by default, which doubles the CPU time of small models.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Garbage collection during imports and at exit otherwise takes a third of a short command's time.
    gc.set_threshold(GC_THRESHOLD_ALLOCATIONS)
    atexit.register(_skip_final_collection)
    enable_memory_retention()
    enable_feast_plugin_skip()


def _skip_final_collection() -> None:
    if "torch" not in sys.modules:  # Its CUDA build prints every object that remains uncollected.
        gc.freeze()
