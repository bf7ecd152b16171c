"""The store through which the launcher sends the dataset to the workers, and the workers return their result."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from tidecast.storage.object_store import LocalStore, open_store

BARS_FILE = "bars.parquet"

_SUCCESS_KEY = "success"  # Written after the trained member's files.
_PERMANENT_FAILURE_KEY = "permanent-failure.json"
_TRANSIENT_FAILURE_KEY = "transient-failure.json"


@dataclass(frozen=True)
class WorkerFailure:
    """The error that stopped a worker. It is permanent if a restart would fail in the same way."""

    code: str
    message: str
    is_permanent: bool


class StagingStore:
    """A directory that local workers share, or an S3 prefix that pods share."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._store = open_store(uri)

    def upload_files(self, directory: Path) -> None:
        """Copy the files of `directory` to the store, unless it is the store's own directory."""
        if directory == Path(self.uri):
            return
        for file in directory.iterdir():
            self._store.put(file.name, file.read_bytes())

    def download_files(self, directory: Path) -> Path:
        """Return a directory with all staged files: the store's own, or `directory` with the missing ones added."""
        if isinstance(self._store, LocalStore):
            return self._store.root
        for key in self._store.list_sizes():
            if not (directory / key).exists():
                (directory / key).write_bytes(self._store.get(key) or b"")
        return directory

    def mark_success(self) -> None:
        """Signal that all of the trained member's files have been uploaded."""
        self._store.put(_SUCCESS_KEY, b"")

    def has_succeeded(self) -> bool:
        return self._store.get(_SUCCESS_KEY) is not None

    def record_failure(self, failure: WorkerFailure) -> None:
        """Record the first failure of each kind. Later ones are usually its consequence on the other workers."""
        key = _PERMANENT_FAILURE_KEY if failure.is_permanent else _TRANSIENT_FAILURE_KEY
        self._store.compare_and_swap(key, None, json.dumps(asdict(failure)).encode())

    def find_failure(self) -> WorkerFailure | None:
        """Return the recorded permanent failure, or else the transient one, or else None."""
        for key in (_PERMANENT_FAILURE_KEY, _TRANSIENT_FAILURE_KEY):
            document = self._store.get(key)
            if document:
                return WorkerFailure(**json.loads(document))
        return None

    def clear_failures(self) -> None:
        self._store.delete(_TRANSIENT_FAILURE_KEY)
        self._store.delete(_PERMANENT_FAILURE_KEY)
