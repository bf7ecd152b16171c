"""The `decompose` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tidecast.cli.app import get_workspace, register_command
from tidecast.cli.output import JsonFlag, print_json, print_note
from tidecast.cli.read_options import ReadOptionValues, add_read_options

if TYPE_CHECKING:
    import pandas as pd

    from tidecast.data.bars import Bars
    from tidecast.spec import DecompositionConfig


@register_command("Data")
@add_read_options
def decompose(
    source: Annotated[str, typer.Argument(help="A file, a glob, s3://…, binance:ETH/USDT, lake:NAME…")],
    method: Annotated[str, typer.Option(help="The decomposition method: wavelet, vmd or emd.")],
    output_path: Annotated[Path, typer.Option("--out", help="The .parquet or .csv file to write.")],
    window: Annotated[int, typer.Option(help="Bars in each trailing window, from 16 to 8192.")] = 512,
    mode_count: Annotated[int, typer.Option("--modes", help="Modes besides the residual, from 1 to 12.")] = 5,
    use_cache: Annotated[
        bool, typer.Option("--cache/--no-cache", help="Read and write cached EMD and VMD results in the lake.")
    ] = True,
    as_json: JsonFlag = False,
    *,
    read_options: ReadOptionValues,
) -> None:
    """Decompose the close into modes, using only the trailing window at each bar."""
    from tidecast.core.time import format_timestamp
    from tidecast.data.bar_checks import check_bars
    from tidecast.data.export import validate_output_path, write_frame
    from tidecast.data.sources import read_bars
    from tidecast.features.decompose import attach_modes
    from tidecast.spec import DecompositionConfig, ReadOptions
    from tidecast.training.decomposition_cache import attach_cached_modes

    config = DecompositionConfig.parse({"method": method.lower(), "window": window, "modes": mode_count})
    validate_output_path(output_path, source)
    workspace = get_workspace()
    read_result = read_bars(workspace, source, ReadOptions.parse(read_options))
    for note in read_result.notes:
        print_note(note)
    bars = read_result.to_bars()
    check_bars(bars)

    bars = attach_cached_modes(workspace.lake, bars, config) if use_cache else attach_modes(bars, config)
    bars = bars[window - 1 :]
    frame = _build_mode_frame(bars, config)
    write_frame(frame, output_path)

    first_time, last_time = map(format_timestamp, bars.as_of[[0, -1]])
    if as_json:
        summary = {"out": str(output_path), "rows": len(frame), "first": first_time, "last": last_time}
        print_json(summary | {"columns": list(frame.columns)} | config.model_dump())
    else:
        mode_columns = ", ".join(frame.columns.drop("as_of"))
        print(f"Wrote {len(frame):,} rows to {output_path}, {first_time} to {last_time}: {mode_columns}.")
        print(f"The first {window - 1:,} bars are omitted, because they precede the first full window.")


def _build_mode_frame(bars: "Bars", config: "DecompositionConfig") -> "pd.DataFrame":
    """The output table: `as_of`, `mode_0`, `mode_1`, ... and `residual`."""
    import pandas as pd

    from tidecast.features.decompose import MODE_COLUMN_PREFIX, get_mode_names

    frame = pd.DataFrame({"as_of": pd.to_datetime(bars.as_of, utc=True)})
    for name in get_mode_names(config):
        output_column = name if name == "residual" else f"mode_{name}"
        frame[output_column] = bars.columns[MODE_COLUMN_PREFIX + name]
    return frame
