"""The script that Streamlit runs at each interaction: authentication, model selection and navigation."""

from collections.abc import Callable
from urllib.parse import urlsplit

import streamlit as st

from tidecast.dashboard import drift_page, forecast_page, overview_page, registry_page, report_page
from tidecast.dashboard.action_dialog import discard_pending_action, has_pending_action
from tidecast.dashboard.model_page import ShowModel, show_model_page
from tidecast.dashboard.refresh import schedule_refresh
from tidecast.dashboard.widgets import show_errors
from tidecast.runtime.authentication import is_loopback, is_valid_token
from tidecast.workspace import Workspace

AUTHENTICATED_KEY = "is_authenticated"  # in the session state
REFRESH_SECONDS = 10
DRIFT_REFRESH_SECONDS = 30  # The monitor checks once a minute.
SIDEBAR_WIDTH_PIXELS = 200


@st.cache_resource(show_spinner=False)
def get_workspace() -> Workspace:
    """Build the workspace once per server process."""
    return Workspace.from_environment()


def authenticate_user(token: str | None) -> bool:
    """Return whether the user may see the page. If not, show the token form or an error."""
    if not token:
        # Checking the Host header prevents DNS rebinding, in which a web page points its own name at loopback.
        hostname = urlsplit(f"//{st.context.headers.get('Host', '')}").hostname or ""
        if is_loopback(hostname):
            return True
        st.error("Without TIDECAST_TOKEN, the dashboard is available only as localhost.")
        return False
    if st.session_state.get(AUTHENTICATED_KEY):
        return True
    with st.form("token"):
        entered_token = st.text_input("Token", type="password", help="The value of TIDECAST_TOKEN.")
        if st.form_submit_button("Sign in"):
            if is_valid_token(entered_token, token):
                st.session_state[AUTHENTICATED_KEY] = True
                st.rerun()
            st.error("The token is invalid.")
    return False


def create_page(title: str, show_content: Callable[[Workspace], None], refresh_seconds: float | None) -> st.Page:
    """Create a page that authenticates the user, calls `show_content`, and reruns after `refresh_seconds`."""

    def show_page() -> None:
        workspace = get_workspace()
        if not authenticate_user(workspace.settings.token):
            return
        if title != "Registry":
            discard_pending_action()
        with show_errors():
            show_content(workspace)
        if refresh_seconds and not has_pending_action():
            schedule_refresh(refresh_seconds)

    return st.Page(show_page, title=title, url_path=title.lower(), default=title == "Overview")


def create_model_page(title: str, show_model: ShowModel, refresh_seconds: float | None) -> st.Page:
    """Create a page that shows the model selected in the sidebar."""
    return create_page(title, lambda workspace: show_model_page(workspace, title, show_model), refresh_seconds)


st.set_page_config(page_title="Tidecast", layout="wide", initial_sidebar_state=SIDEBAR_WIDTH_PIXELS)
model_pages = [
    create_model_page("Forecast", forecast_page.show_page, REFRESH_SECONDS),
    create_model_page("Drift", drift_page.show_page, DRIFT_REFRESH_SECONDS),
    create_model_page("Registry", registry_page.show_page, REFRESH_SECONDS),
    create_model_page("Report", report_page.show_page, refresh_seconds=None),
]
pages_by_title = {page.title: page for page in model_pages}
overview = create_page(
    "Overview", lambda workspace: overview_page.show_page(workspace, pages_by_title), REFRESH_SECONDS
)
st.navigation([overview, *model_pages]).run()
