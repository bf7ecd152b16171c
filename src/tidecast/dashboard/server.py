"""Starts the Streamlit server."""

from pathlib import Path

from tidecast.core.settings import Settings
from tidecast.runtime.authentication import validate_bind_address

APP_SCRIPT = Path(__file__).with_name("app.py")
STREAMLIT_OPTIONS = {
    "server.headless": True,
    "server.fileWatcherType": "none",
    "server.maxUploadSize": 1,
    "browser.gatherUsageStats": False,
    "client.toolbarMode": "minimal",
    "client.showErrorDetails": "none",
    "logger.hideWelcomeMessage": True,
    "runner.magicEnabled": False,
    "theme.base": "light",
    "theme.primaryColor": "#1f6f8b",
}


def run_dashboard(settings: Settings, host: str, port: int) -> None:
    """Serve the dashboard until the process is interrupted.

    Raises
    ------
    InputError
        If the address is in use, or if `host` is not a loopback address and `settings` has no token.
    """
    validate_bind_address(host, port, settings.token)
    from streamlit import net_util
    from streamlit.web import bootstrap

    # To validate a cross-origin request, Streamlit would ask a public service for this machine's IP address.
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    options = STREAMLIT_OPTIONS | {"server.address": host, "server.port": port}
    bootstrap.load_config_options(options)
    print(f"The dashboard is at http://{host}:{port}", flush=True)
    bootstrap.run(str(APP_SCRIPT), is_hello=False, args=[], flag_options=options)
