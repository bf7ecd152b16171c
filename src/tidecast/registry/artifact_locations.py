"""Keeping the embedded MLflow database valid after its home directory is copied or moved.

MLflow stores the absolute location of every artifact, and has no API to change one. Left alone, a copied home would
write its new artifacts into the original, and a moved home would not find its old ones.
"""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

# The columns of MLflow's schema that hold the location of artifacts, by table.
_LOCATION_COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location"),
}
LOCK_TIMEOUT_SECONDS = 30


def relocate_artifacts(database_path: Path, experiment_name: str, artifact_root_uri: str) -> None:
    """If the experiment's artifacts are recorded under another root, move every such record to `artifact_root_uri`.

    All records change in one transaction. A read-only database is left as it is.
    """
    if not os.access(database_path, os.W_OK):
        return
    with closing(sqlite3.connect(database_path, timeout=LOCK_TIMEOUT_SECONDS)) as connection, connection:
        query = "SELECT artifact_location FROM experiments WHERE name = ?"
        row = connection.execute(query, [experiment_name]).fetchone()
        if row is None or row[0] == artifact_root_uri or not row[0].startswith("file:"):
            return
        roots = {"old_root": row[0], "new_root": artifact_root_uri}
        for table, columns in _LOCATION_COLUMNS.items():
            for column in columns:
                connection.execute(
                    f"UPDATE {table} SET {column} = :new_root || substr({column}, length(:old_root) + 1) "
                    f"WHERE substr({column} || '/', 1, length(:old_root) + 1) = :old_root || '/'",
                    roots,
                )
