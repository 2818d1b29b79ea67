"""CSV as programs and spreadsheets save it, and YAML golden sets."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice
from typing import Any, TextIO

import msgspec
import yaml

from whatifd.config.documents import parse_document
from whatifd.errors import ConfigError, SourceError

_DELIMITERS = ",;\t|"
_MAX_TITLE_LINES = 50
_MAX_EMPTY_ROWS = 2**20  # As many as a spreadsheet can have.


class Row(dict[str, Any]):
    """A table's row, whose cells are text. An empty cell has no value."""

    decimal_comma = False


def csv_rows(
    text: TextIO, name: str, is_header: Callable[[list[str]], bool], *, max_chars: int
) -> Iterator[tuple[int, Row]]:
    """Each row below the header, with the line that it starts on."""
    csv.field_size_limit(max(csv.field_size_limit(), max_chars))
    lines = iter(lambda: text.readline(max_chars + 1), "")
    top = list(islice(lines, _MAX_TITLE_LINES))
    skipped, delimiter = _find_header(top, is_header)
    reader = csv.reader(chain(top[skipped:], lines), delimiter=delimiter, skipinitialspace=True, strict=True)
    line, empty, filled = skipped + 1, 0, 0
    try:
        header = [cell.strip() for cell in next(reader, [])]
        firsts: dict[str, int] = {}
        for column, cell in enumerate(header, 1):
            if cell and (first := firsts.setdefault(cell.lower(), column)) != column:
                raise SourceError(  # Without a header the cells are content, so none is quoted.
                    f"{name}:{line}: columns {first} and {column} have the same name. Rename one, or add "
                    "a header row if this is not one."
                )
        line = skipped + reader.line_num + 1
        for cells in reader:
            # Three backticks end a table that was pasted from a chat.
            if "".join(cells).strip() in ("", "```") or cells == header:
                empty += 1 + len(cells) // 100
                if empty > _MAX_EMPTY_ROWS + 10 * filled:
                    raise SourceError(f"{name}:{line}: the file is mostly empty rows. Remove them.")
            elif any(cell.strip() for cell in cells[len(header) :]):
                raise SourceError(
                    f"{name}:{line}: the row has {len(cells)} cells and the header {len(header)}. "
                    f"Put quotes around cells that hold {delimiter!r}."
                )
            else:
                row = Row(zip(header, chain(cells, [""] * len(header)), strict=False))
                row.pop("", None)
                row.decimal_comma = delimiter == ";"
                filled += 1
                yield line, row
            line = skipped + reader.line_num + 1
    except csv.Error:
        raise SourceError(
            f"{name}:{line}: a quoted cell is not closed properly, or a cell is over "
            f"{max_chars // 2**20} MB. Close it and double any quote in it, or shorten it."
        ) from None


def _find_header(top: list[str], is_header: Callable[[list[str]], bool]) -> tuple[int, str]:
    """The index and delimiter of the widest row that names a known column, or else of the widest row."""
    known: list[tuple[int, int, int]] = []
    unknown: list[tuple[int, int, int]] = []
    for index, line in enumerate(top):
        for position, delimiter in enumerate(_DELIMITERS):
            cells = next(csv.reader([line[:65536].rstrip("\r\n")], delimiter=delimiter), [])
            filled = [cell.strip(' "') for cell in cells if cell.strip()]
            if filled and not any("{" in cell for cell in filled):  # Else it is JSON, cut at its commas.
                (known if is_header(filled) else unknown).append((-len(filled), index, position))
        # Below a header of several columns, a cell that happens to read "input" is data.
        if known and min(known)[0] < -2:
            break
    _, index, position = min(known or unknown, default=(0, 0, 0))
    return index, _DELIMITERS[position]


def yaml_cases(text: str, name: str) -> tuple[Any, Callable[..., int]]:
    """A YAML file's data as JSON values, and a function that gives the line of a key."""
    try:
        document = parse_document(text, name=name)
        document.refuse_duplicates(name)
        data = _as_typed(document.data, yaml.load(text, yaml.CBaseLoader))
        return msgspec.json.decode(msgspec.json.encode(data)), lambda *key: document.line_of(key)
    except ConfigError as error:
        raise SourceError(str(error)) from None
    except (TypeError, KeyError, AttributeError, yaml.YAMLError):
        raise SourceError(f"{name} holds a key or a tagged value that is not plain text. Quote it.") from None


def _as_typed(data: Any, texts: Any, *, in_case: bool = False) -> Any:
    """Give each case's own values as they were typed: YAML would turn 007 into 7, and no into false."""
    if isinstance(data, list) and not in_case:
        return [_as_typed(item, text, in_case=True) for item, text in zip(data, texts, strict=True)]
    if not isinstance(data, dict) or not isinstance(texts, dict):
        return data
    if not in_case:
        return {key: _as_typed(value, texts[key]) if key in texts else value for key, value in data.items()}
    return {k: texts[k] if v is not None and isinstance(texts.get(k), str) else v for k, v in data.items()}
