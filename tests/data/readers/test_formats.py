import gzip
import json

import pandas as pd
import pytest
from bar_files import assert_bars_equal, create_bars, create_zip_archive, drop_timezone

from tidecast import read_bars


def to_rows(bars, ticks_per_second=1000):
    return [[int(time.timestamp()) * ticks_per_second, *values] for time, *values in bars.itertuples(index=False)]


def write_workbook(bars, path):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame({"About": ["Prices"]}).to_excel(writer, sheet_name="About")
        drop_timezone(bars).to_excel(writer, sheet_name="Bars", index=False, startrow=2, startcol=1)


def create_json_writer(build_document):
    return lambda bars, path: path.write_text(json.dumps(build_document(bars)))


def create_zip_writer(build_members):
    return lambda bars, path: path.write_bytes(create_zip_archive(build_members(bars)))


WRITERS = {
    "a.csv.gz": lambda bars, path: bars.to_csv(path),
    "a.csv.bz2": lambda bars, path: bars.to_csv(path),
    "a.csv.xz": lambda bars, path: bars.to_csv(path),
    "a.zip": create_zip_writer(lambda bars: {"a.csv": bars.to_csv(), "__MACOSX/._a.csv": "\0"}),
    "months.zip": create_zip_writer(lambda bars: {"b": bars[:50].to_csv(), "a": bars[50:].to_csv()}),
    "a.xlsx": write_workbook,
    "a.feather": lambda bars, path: bars.to_feather(path),
    "indexed.parquet": lambda bars, path: drop_timezone(bars).set_index("timestamp").to_parquet(path),
    "strings.parquet": lambda bars, path: bars.astype(str).to_parquet(path),
    "columns.json": lambda bars, path: bars.to_json(path),
    "indexed.json": lambda bars, path: bars.set_index("timestamp").to_json(path),
    "index.json": lambda bars, path: bars.set_index("timestamp").to_json(path, orient="index"),
    "records.json": lambda bars, path: bars.to_json(path, orient="records", date_format="iso", indent=2),
    "split.json": lambda bars, path: bars.to_json(path, orient="split"),
    "table.json": lambda bars, path: bars.to_json(path, orient="table"),
    "lines.jsonl": lambda bars, path: bars.to_json(path, orient="records", lines=True),
    "rows.json.gz": lambda bars, path: path.write_bytes(gzip.compress(json.dumps(to_rows(bars)).encode())),
    "wrapped.json": create_json_writer(lambda bars: {"error": [], "result": {"XBTUSD": to_rows(bars, 1), "last": 1}}),
    "nested.json": create_json_writer(
        lambda bars: {"meta": dict.fromkeys("abc", 1), "Data": {"from": 1, "Data": to_rows(bars)}}
    ),
    "with_vwap.json": create_json_writer(
        lambda bars: [[*row[:5], str(row[4]), str(row[5]), 3] for row in to_rows(bars, 1)]
    ),
    "arrays.json": create_json_writer(
        lambda bars: {"s": "ok", **dict(zip("tohlcv", zip(*to_rows(bars), strict=True), strict=True))}
    ),
}


@pytest.mark.parametrize("filename", WRITERS)
def test_each_file_format_gives_the_same_bars(tmp_path, filename):
    WRITERS[filename](create_bars(), tmp_path / filename)
    assert_bars_equal(read_bars(tmp_path / filename), create_bars())
