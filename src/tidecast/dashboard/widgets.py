"""Tables, error handling and cached reads that the pages share."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import pandas as pd
import streamlit as st

from tidecast.bundle.manifest import BatchOnlyModelError, Manifest
from tidecast.core.errors import TidecastError
from tidecast.dashboard.text import escape_markdown
from tidecast.promotion.state import ModelState
from tidecast.registry.version import Version
from tidecast.workspace import Workspace

logger = logging.getLogger(__name__)


@st.cache_resource(max_entries=512, show_spinner=False)
def get_manifest(_workspace: Workspace, version: Version) -> Manifest:
    """Return the manifest of `version`, cached. The underscore excludes the workspace from Streamlit's cache key."""
    return _workspace.registry.fetch_manifest(version)


def get_live_manifest(workspace: Workspace, model_state: ModelState, champion: Version) -> Manifest:
    """Return the manifest of `champion`, with the name's current policy in its spec."""
    manifest = get_manifest(workspace, champion)
    return manifest.model_copy(update={"spec": model_state.apply_policy(manifest.spec)})


@contextmanager
def show_errors(shown_messages: Iterable[str] = ()) -> Iterator[None]:
    """Show an error of the block in its place, unless it is among `shown_messages`, and continue with the page."""
    try:
        yield
    except BatchOnlyModelError as error:
        st.info(escape_markdown(error))
    except (TidecastError, OSError) as error:
        if str(error) not in shown_messages:
            st.error(escape_markdown(error))
    except Exception as error:  # A damaged file can raise any exception of the library that reads it.
        logger.exception("A section of the dashboard failed.")
        st.error(f"This section failed with {type(error).__name__}. The dashboard's log has the traceback.")


def to_datetimes(times_ns: Iterable[int]) -> pd.DatetimeIndex:
    """Convert nanoseconds to naive datetimes in UTC, the time zone of every page."""
    return pd.to_datetime(list(times_ns))


def show_table(rows: list[dict[str, str]]) -> None:
    """Show a table whose cells are Markdown, and wrap rather than truncate. A missing cell is blank."""
    st.table(pd.DataFrame(rows).fillna(""), border="horizontal", hide_index=True)


def show_verdicts(manifest: Manifest) -> None:
    """Show the out-of-fold verdicts of each horizon."""
    rows = [
        {
            "Horizon": str(score.horizon),
            "Beats the random walk": f"{_format_verdict(score.point_skill)} (RMSE ratio {score.rmse_ratio:.4f})",
            "Intervals beat GARCH": f"{_format_verdict(score.range_skill)} (loss ratio {score.pinball_ratio:.4f})",
            "Profitable after costs": _format_verdict(score.tradable),
            "90% coverage": f"{score.coverage_90:.1%}",
            "Outcomes": f"{score.outcomes:,}",
        }
        for score in manifest.scores
    ]
    show_table(rows)


def _format_verdict(passed: bool) -> str:
    return "**yes**" if passed else "no"
