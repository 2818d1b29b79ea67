"""Reading a JSON report back."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json

from whatifd.base.collector import collector_paused
from whatifd.errors import WhatifdError
from whatifd.report.kept import whole_json

MAX_BYTES = 2 * 2**30
SCHEMA_VERSION = 1

_Model = TypeVar("_Model", bound=BaseModel)
_ADVICE = "Name a file that --output-json wrote."


def read_json(path: Path) -> dict[str, Any]:
    """A report's JSON, of a version that this whatifd reads."""
    return parsed(read_bytes(path), path)


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise WhatifdError(f"{path} is over the limit of {MAX_BYTES // 2**30} GB for a report. {_ADVICE}")
        return path.read_bytes()
    except OSError as error:
        raise WhatifdError(f"Cannot read {path}: {error.strerror}. {_ADVICE}") from None


@collector_paused()
def parsed(content: bytes, path: Path) -> dict[str, Any]:
    """As `read_json`, given the bytes of the file at `path`."""
    try:
        data = from_json(whole_json(path, content).decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise WhatifdError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except ValueError as error:
        raise WhatifdError(f"{path} is not valid JSON: {error}. {_ADVICE}") from None
    if not isinstance(data, dict) or "schema_version" not in data:
        raise WhatifdError(f"{path} is not a whatifd report: it has no schema_version. {_ADVICE}")
    if data["schema_version"] != SCHEMA_VERSION:
        raise WhatifdError(
            f"{path} has schema_version {data['schema_version']!r:.20}, and this whatifd reads "
            f"{SCHEMA_VERSION}. Use the whatifd that wrote it, or run the experiment again."
        )
    return data


@collector_paused()
def validated(model: type[_Model], data: dict[str, Any], path: Path) -> _Model:
    """The data as a record. The error names the first bad field, and does not quote it."""
    with _refusing(path):
        return model.model_validate(data)


def validated_json(model: type[_Model], part: bytes, path: Path) -> _Model:
    """As `validated`, for a part of the file."""
    with _refusing(path):
        return model.model_validate_json(part)


@contextmanager
def _refusing(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        field = ".".join(map(str, first["loc"]))
        raise WhatifdError(f"{path} is not a valid report: {field}: {first['msg']}. {_ADVICE}") from None
