"""What one check of a model passes on to the next, in the `numbers` of its `age` result."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from tidecast.storage.lake import Lake
from tidecast.storage.ledger.rule_results import RuleResult
from tidecast.storage.manifest import SeriesManifest

PROGRESS_KEY = "progress"


@dataclass(frozen=True)
class SeriesFingerprint:
    """Enough of a series' manifest to tell later whether rows were only appended."""

    revision: int
    revised: int
    row_count: int
    last_time: int
    files: list[str]

    @classmethod
    def from_manifest(cls, manifest: SeriesManifest) -> Self:
        """Take the fingerprint of a series that has rows."""
        files = [part.file for part in manifest.parts]
        return cls(manifest.revision, manifest.revised, manifest.row_count, manifest.parts[-1].last, files)


@dataclass(frozen=True)
class CheckProgress:
    """Times are `as_of` values, in UTC nanoseconds.

    Attributes
    ----------
    last_look
        When the drift and Sharpe rules were last allowed to test.
    series
        The followed series as the check saw it.
    last_revision
        The newest bar when a revision or a backfill was last found.
    correction_count
        The number of checks that have corrected outcomes. Forecast rows that were cached at a lower count are outdated.
    """

    last_look: int = 0
    series: SeriesFingerprint | None = None
    last_revision: int = 0
    correction_count: int = 0

    @classmethod
    def from_result(cls, age_result: RuleResult | None) -> Self:
        """Read the progress from a model's latest `age` result, if it has one."""
        if age_result is None:
            return cls()
        fields = age_result.numbers.get(PROGRESS_KEY)
        if not fields:
            return cls(last_look=age_result.as_of)
        return replace(cls(**fields), series=fields["series"] and SeriesFingerprint(**fields["series"]))

    def to_numbers(self) -> dict[str, Any]:
        """Return the `numbers` of the `age` result."""
        return {PROGRESS_KEY: asdict(self)}


def find_revision_start(
    lake: Lake, series_name: str, manifest: SeriesManifest, fingerprint: SeriesFingerprint | None
) -> int | None:
    """Return a time before which no row has changed since `fingerprint`, or None if rows were at most appended."""
    if fingerprint is None:
        return manifest.parts[0].first
    files = [part.file for part in manifest.parts]
    if files == fingerprint.files:
        return None
    if manifest.revision > fingerprint.revision and manifest.revised == fingerprint.revised:
        appended_rows = lake.read(series_name, since_ns=fingerprint.last_time + 1, until_ns=manifest.parts[-1].last + 1)
        if fingerprint.row_count + len(appended_rows) == manifest.row_count:
            return None
    # Parts are immutable, so the leading parts that both lists share are unchanged.
    unchanged_until = manifest.parts[0].first
    for part, previous_file in zip(manifest.parts, fingerprint.files, strict=False):
        if part.file != previous_file:
            break
        unchanged_until = part.last
    return unchanged_until
