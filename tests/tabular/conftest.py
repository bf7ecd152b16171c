import pandas as pd
import pytest

from benchmarks.wide import generate_table


@pytest.fixture
def training_table(tmp_path):
    path = tmp_path / "generated.parquet"
    generate_table(path, row_count=8000, column_count=80, seed=1, planted_correlation=0.6)
    return pd.read_parquet(path)
