"""Save a table as CSV or Parquet."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from driftwise.atomic import replacing
from driftwise.errors import InputError, unknown_choice

_FORMATS = (".csv", ".parquet")
_FORMULA = re.compile(r"\s*[-+=@－＋＝＠]|[\t\r\n]")


def check_table_path(path: str | PathLike[str]) -> Path:
    """Refuse a path that `write_table` cannot write. Call it before long work."""
    path = Path(path).expanduser()
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot write {path}. {unknown_choice('suffix', path.suffix, _FORMATS)}")
    if path.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder.")
    if not path.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
    return path


def write_table(
    frame: "pd.DataFrame | pd.Series[Any]", path: str | PathLike[str], index: bool = True
) -> None:
    """Write CSV or Parquet, by the suffix. The file appears whole or not at all.

    In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers are untouched.
    """
    path, frame = check_table_path(path), pd.DataFrame(frame)
    with replacing(path) as draft:
        if path.suffix.lower() == ".csv":
            # With this line end, a lone carriage return in a cell is quoted and cannot start a row.
            _inert_frame(frame).to_csv(draft, index=index, lineterminator="\r\n")
        else:
            _typed_frame(frame).to_parquet(draft, index=index)


def _inert(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def _inert_labels(labels: pd.Index) -> pd.Index:
    if isinstance(labels, pd.MultiIndex):
        return pd.MultiIndex.from_arrays(
            [_inert_labels(labels.get_level_values(at)) for at in range(labels.nlevels)]
        )
    return (labels if labels.dtype.kind in "biufmM" else labels.map(_inert)).rename(_inert(labels.name))


def _inert_frame(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    for at, dtype in enumerate(frame.dtypes):
        if dtype.kind not in "biufmM":
            frame.isetitem(at, pd.array([_inert(value) for value in frame.iloc[:, at]], dtype=object))
    return frame.set_axis(_inert_labels(frame.index)).set_axis(_inert_labels(frame.columns), axis=1)


def _typed_frame(frame: pd.DataFrame) -> pd.DataFrame:
    """Parquet needs names that are text, and one type in a column."""
    frame = frame.rename(columns=str)
    for at, dtype in enumerate(frame.dtypes):
        if dtype == "object" and pd.api.types.infer_dtype(frame.iloc[:, at]) in ("mixed", "mixed-integer"):
            frame.isetitem(at, frame.iloc[:, at].astype("string").array)
    return frame
