"""Writes the closed bars of live markets to the lake.

A bar is written only after every earlier bar has been written or requested from the exchange. The newest stored bar is
therefore the only state, and a restarted feed resumes from it.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd

from tidecast.core.errors import InputError, TidecastError
from tidecast.core.time import DAY_NS, SECOND_NS, format_timestamp
from tidecast.data.bar_checks import check_bars
from tidecast.data.bars import Bars
from tidecast.data.conflicts import SeriesConflictError, validate_new_rows
from tidecast.data.exchange import MILLISECOND_NS, ExchangeMarket
from tidecast.data.ingest import derive_series_name
from tidecast.feeds import connections
from tidecast.feeds.bar_assembler import BackfillRequest, BarAssembler, WriteJob
from tidecast.feeds.events import ClosedBar, Event
from tidecast.feeds.metrics import BARS_ADDED, NEWEST_CLOSE_SECONDS, REJECTED_MESSAGES, WRITE_FAILURES
from tidecast.spec.source import ReadOptions
from tidecast.storage.context import Storage
from tidecast.storage.frames import get_times_ns, to_timestamps
from tidecast.storage.lake import Lake
from tidecast.storage.manifest import AppendResult, Origin, SeriesManifest, TimeSpan, validate_series_kind

# An exchange's newest candles can lag its trades, so the last bars of a backfill are fetched again after a delay.
REFETCHED_BAR_COUNT = 2
REFETCH_DELAY_SECONDS = 60.0
# A retry cannot resolve these errors, which mean that the series no longer is this market's.
_PERMANENT_ERROR_CODES = ("series_kind_mismatch", "column_type_mismatch")
logger = logging.getLogger(__name__)

_REQUEST_EXECUTOR = ThreadPoolExecutor(1)  # Requests are serialized, since markets share a client and a rate limit.
_WRITE_EXECUTOR = ThreadPoolExecutor(8)


def follow_markets(
    storage: Storage,
    sources: Sequence[str],
    names: Sequence[str | None],
    options: ReadOptions,
    idle_timeout_seconds: float,
) -> None:
    """Keep each market's series in the lake up to date, until SIGINT or SIGTERM.

    Parameters
    ----------
    storage : Storage
        Holds the lake.
    sources : sequence of str
        The markets, each as `EXCHANGE:SYMBOL`.
    names : sequence of str or None
        The series of each source. None selects the name that `ingest` would use.
    options : ReadOptions
        `interval` defaults to that of the first stored series in `names`. `since` is where a new series starts.
    idle_timeout_seconds : float
        A connection without a message for this long is reopened, and a bar this much overdue is fetched.

    Raises
    ------
    InputError
        If a market does not exist, or is incompatible with its series.
    """
    lake = storage.lake
    interval = options.interval or _find_stored_interval(lake, names)
    markets = connections.open_markets(storage.settings, sources, interval)
    if DAY_NS % markets[0].calendar.step:
        raise InputError(
            f"A feed's interval must divide a day, and {markets[0].interval} does not. "
            "Feed 1d bars, and read the lake with a longer --interval.",
            code="unsupported_interval",
        )
    writers = {
        market.source: BarWriter(lake, market, name, options.since, idle_timeout_seconds)
        for market, name in zip(markets, names, strict=True)
    }
    series_names = [writer.series_name for writer in writers.values()]
    for series_name in series_names:
        if series_names.count(series_name) > 1:
            raise InputError(
                f"Two markets would share lake:{series_name}. Give each its own name, as in eth=binance:ETH/USDT.",
                code="duplicate_series_name",
            )

    def dispatch_event(event: Event) -> None:
        writers[event.source].assembler.handle_event(event)

    connection_tasks = connections.create_connection_tasks(
        markets, dispatch_event, tick_mode=False, idle_timeout_seconds=idle_timeout_seconds
    )
    connections.run_until_stopped([*connection_tasks, *(writer.process_jobs for writer in writers.values())])


def _find_stored_interval(lake: Lake, names: Sequence[str | None]) -> str | None:
    manifests = (lake.find_manifest(name) for name in names if name)
    return next((manifest.interval for manifest in manifests if manifest), None)


class BarWriter:
    """Executes the jobs of one market's `assembler` in order, and retries each after a transient error."""

    def __init__(
        self, lake: Lake, market: ExchangeMarket, name: str | None, since: str | None, idle_timeout_seconds: float
    ) -> None:
        self.series_name = (name or derive_series_name(market.source, ReadOptions(interval=market.interval))).lower()
        self._lake = lake
        self._market = market
        self._since = since
        self._idle_timeout_seconds = idle_timeout_seconds
        self._step_ns = market.calendar.step
        # The open time of the first bar that is neither written nor known not to exist. 0 for a new series.
        self._next_open_ns = self._find_resume_time_ns()
        self._jobs: asyncio.Queue[WriteJob] = asyncio.Queue()
        self._jobs.put_nowait(BackfillRequest())
        self.assembler = BarAssembler(market.source, self._step_ns, self._jobs.put_nowait)

    async def process_jobs(self) -> None:
        while True:
            try:
                async with asyncio.timeout(self._step_ns / SECOND_NS + self._idle_timeout_seconds):
                    job = await self._jobs.get()
            except TimeoutError:
                # This market's stream has stalled, even if the connection still carries other markets.
                job = BackfillRequest()
            await self._execute_with_retries(job)

    def _find_resume_time_ns(self) -> int:
        """Check that the stored series belongs to this market, and return the open time after its newest bar."""
        manifest = self._lake.find_manifest(self.series_name)
        if manifest is None:
            return 0
        validate_series_kind(self.series_name, manifest, "bars", self._market.interval)
        if manifest.markets and self._market.source not in manifest.markets:
            raise InputError(
                f"lake:{self.series_name} holds {', '.join(manifest.markets)}. Give another --name.",
                code="series_source_mismatch",
            )
        return manifest.parts[-1].last + self._step_ns

    async def _execute_with_retries(self, job: WriteJob) -> None:
        backoff_seconds = connections.INITIAL_BACKOFF_SECONDS
        while True:
            try:
                if isinstance(job, ClosedBar):
                    await self._write_bar(job)
                elif job.span:
                    await self._backfill_range(*job.span)
                else:
                    await self._backfill_newest_bars()
                return
            except (TidecastError, OSError) as error:
                if not self._next_open_ns:
                    raise  # Nothing has ever been written, so the cause is most likely the configuration.
                if isinstance(error, SeriesConflictError) or getattr(error, "code", None) in _PERMANENT_ERROR_CODES:
                    raise
                WRITE_FAILURES.labels(self.series_name).inc()
                logger.warning("Updating lake:%s failed and will be retried: %s", self.series_name, error)
                backoff_seconds = connections.compute_next_backoff(backoff_seconds)
                await asyncio.sleep(backoff_seconds)

    async def _write_bar(self, bar: ClosedBar) -> None:
        open_time_ns = bar.time_ms * MILLISECOND_NS
        columns = {name: np.array([value], np.float64) for name, value in bar.values.items()}
        try:
            self._validate_bar(open_time_ns, columns)
        except TidecastError as error:
            REJECTED_MESSAGES.labels("malformed").inc()
            logger.warning("Skipped an invalid bar of %s, which will be fetched instead. %s", bar.source, error)
            return
        if self._next_open_ns < open_time_ns:
            await self._backfill_newest_bars(until_ns=open_time_ns)
        if self._next_open_ns < open_time_ns:
            raise InputError(
                f"The exchange sent the bar of {format_timestamp(open_time_ns)}, but by the clock the bars before it "
                "have not closed. Check this machine's clock.",
                code="clock_skew",
            )
        frame = pd.DataFrame({"timestamp": to_timestamps(np.array([open_time_ns])), **columns})
        await self._append_bars(frame, (open_time_ns - self._step_ns, open_time_ns + self._step_ns), via="socket")

    def _validate_bar(self, open_time_ns: int, columns: dict[str, np.ndarray]) -> None:
        if open_time_ns % self._step_ns or not 0 < open_time_ns < time.time_ns() + DAY_NS:
            raise InputError(
                f"{open_time_ns // MILLISECOND_NS} is not the open time of a {self._market.interval} bar.",
                code="invalid_open_time",
            )
        check_bars(Bars(np.array([open_time_ns]), columns, self._market.calendar))

    async def _backfill_newest_bars(self, until_ns: int | None = None) -> None:
        """Fetch from the newest stored bars until `until_ns` or now, and schedule a refetch of the last new ones."""
        overlap_ns = REFETCHED_BAR_COUNT * self._step_ns
        since_ns = self._next_open_ns - overlap_ns if self._next_open_ns else None
        result = await self._backfill_range(since_ns, until_ns)
        if result.added:
            refetch = BackfillRequest((self._next_open_ns - overlap_ns, self._next_open_ns))
            asyncio.get_running_loop().call_later(REFETCH_DELAY_SECONDS, self._jobs.put_nowait, refetch)

    async def _backfill_range(self, since_ns: int | None, until_ns: int | None) -> AppendResult:
        options = ReadOptions(
            since=format_timestamp(since_ns) if since_ns else self._since,
            until=format_timestamp(until_ns) if until_ns else None,
        )
        pages = self._market.iter_pages(options)
        loop = asyncio.get_running_loop()
        result = AppendResult()
        start_ns = None
        while page := await loop.run_in_executor(_REQUEST_EXECUTOR, next, pages, None):
            page_start_ns, page_end_ns = page.span
            start_ns = start_ns or page_start_ns
            if len(page.bars):
                check_bars(Bars.from_frame(page.bars, self._market.calendar))
            page_result = await self._append_bars(page.bars, (start_ns, page_end_ns), via="backfill")
            result = result.combine_with(page_result)
        if result.added or result.revised:
            logger.info("lake:%s: %d bars backfilled, %d revised.", self.series_name, result.added, result.revised)
        return result

    async def _append_bars(self, frame: pd.DataFrame, span: TimeSpan, via: str) -> AppendResult:
        """Append the bars that cover `span`. `via` is the label of the `tidecast_feed_bars` metric."""
        fetched = (self._market.source, span)
        origin = Origin(f"feed {self._market.source}", self._market.source)

        def validate_bars(manifest: SeriesManifest) -> None:
            # The market's own series takes every bar, so that a crash never stops the feed.
            if origin.market not in manifest.markets:
                validate_new_rows(self._lake, self.series_name, frame, origin, manifest)

        append = partial(
            self._lake.append,
            self.series_name,
            frame,
            self._market.interval,
            fetched,
            origin=origin,
            validate=validate_bars,
        )
        result = await asyncio.get_running_loop().run_in_executor(_WRITE_EXECUTOR, append)
        _, span_end_ns = span
        next_boundary_ns = span_end_ns + -span_end_ns % self._step_ns  # rounded up to a multiple of the step
        self._next_open_ns = max(self._next_open_ns, next_boundary_ns)
        BARS_ADDED.labels(self.series_name, via).inc(result.added)
        if result.added:
            newest_open_ns = get_times_ns(frame)[-1]
            NEWEST_CLOSE_SECONDS.labels(self.series_name).set((newest_open_ns + self._step_ns) / SECOND_NS)
            logger.debug("lake:%s: wrote the bar of %s.", self.series_name, format_timestamp(newest_open_ns))
        return result
