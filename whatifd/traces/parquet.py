"""The rows of a Parquet file, as JSON values."""

import base64
import math
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

from whatifd.errors import SourceError

_ROWS_AT_ONCE = 256


def parquet_rows(path: Path, name: str) -> Iterator[dict[str, Any]]:
    try:
        pyarrow, parquet = import_module("pyarrow"), import_module("pyarrow.parquet")
    except ImportError:
        raise SourceError(
            f"{name} is a Parquet file, which needs pyarrow. Run pip install pyarrow, or install whatifd "
            "with its parquet extra."
        ) from None
    try:
        with parquet.ParquetFile(path) as file:
            # Python's times end at microseconds, and pandas writes nanoseconds.
            fields = [
                field.with_type(pyarrow.timestamp("us", field.type.tz))
                if pyarrow.types.is_timestamp(field.type)
                else field
                for field in file.schema_arrow
            ]
            for batch in file.iter_batches(_ROWS_AT_ONCE):
                for row in batch.cast(pyarrow.schema(fields), safe=False).to_pylist(maps_as_pydicts="lossy"):
                    yield {column: _plain(cell) for column, cell in row.items()}
    except (pyarrow.ArrowException, OSError, ValueError) as error:
        # Its messages may quote a cell.
        raise SourceError(
            f"Cannot read {name} as Parquet ({type(error).__name__}). Export it again."
        ) from None


def _plain(value: Any) -> Any:
    """A column gives each of its objects the keys of all of them, so a null is a key that was not there."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return base64.b64encode(value).decode()
    return value if isinstance(value, str | int | None) else str(value)
