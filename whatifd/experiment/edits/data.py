"""Edits to a file that is no code. Each stands alone, since one file may hold a prompt and a tool's rate."""

import json
import tomllib
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePath

import yaml

from whatifd.experiment.edits.hunks import Hunk, by_line, paired
from whatifd.experiment.edits.observed import Edit
from whatifd.experiment.edits.scripts import line_edit

_READERS: dict[str, Callable[[str], object]] = {
    ".json": json.loads,
    ".toml": tomllib.loads,
    ".yaml": yaml.safe_load,
    ".yml": yaml.safe_load,
}
_HAS_COMMENTS = (".env", ".ini", ".cfg", ".conf", ".properties")
_MOST_EDITS = 200
_ABSENT = object()


def data_edits(whole: Edit, hunks: Sequence[Hunk]) -> list[Edit]:
    """By value where the file can be read as data, and otherwise by its lines."""
    path = PurePath(whole.name)
    try:
        old, new = (_READERS[path.suffix](text) for text in (whole.old, whole.new))
        if repr(old) == repr(new):
            return [Edit(whole.name, "inert")]
        edits = _capped(list(_value_edits(old, new, [], whole.name)), whole.name)
    except (KeyError, ValueError, RecursionError, yaml.YAMLError):
        comment = "#" if (path.suffix or path.name) in _HAS_COMMENTS else "\n"
        parts = (part for hunk in hunks for part in by_line(hunk))
        edits = _capped([line_edit(p) for p in parts if _has_words(p, comment)], whole.name)
    return edits if len(edits) > 1 else [whole]


def _capped(edits: list[Edit], file: str) -> list[Edit]:
    """Those past the cap count as one."""
    if not (rest := edits[_MOST_EDITS:]):
        return edits
    old, new = " ".join(edit.old for edit in rest), " ".join(edit.new for edit in rest)
    return [*edits[:_MOST_EDITS], Edit(f"the later values in {file}", "assumed", old, new)]


def _value_edits(old: object, new: object, keys: list[str], file: str) -> Iterator[Edit]:
    if isinstance(old, list) and isinstance(new, list) and _stand_apart(old + new):
        old, new = _by_place(old, new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from _value_edits(old.get(key, _ABSENT), new.get(key, _ABSENT), [*keys, str(key)], file)
    elif repr(old) != repr(new):
        yield Edit(f"{'.'.join(keys)} in {file}", "assumed", _text(old), _text(new))


def _by_place(old: list[object], new: list[object]) -> tuple[dict[int, object], dict[int, object]]:
    """Both lists, such that an item and the one that it became have one number."""
    pairs = list(paired(list(map(_text, old)), list(map(_text, new))))
    was, now = ([at for at, pair in enumerate(pairs) if pair[side]] for side in (0, 1))
    return dict(zip(was, old, strict=True)), dict(zip(now, new, strict=True))


def _stand_apart(items: list[object]) -> bool:
    """Records and sentences do."""
    return all(isinstance(item, dict) or (isinstance(item, str) and " " in item) for item in items)


def _text(value: object) -> str:
    return "" if value is _ABSENT else json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)


def _has_words(hunk: Hunk, comment: str) -> bool:
    lines = map(str.strip, (*hunk.old.splitlines(), *hunk.new.splitlines()))
    return any(line and not line.startswith(comment) for line in lines)
