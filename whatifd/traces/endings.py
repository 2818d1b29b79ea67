"""Which of a folder's files to open. One with an unknown ending is judged by how it starts."""

import codecs
import re
from pathlib import Path

from whatifd.errors import SourceError
from whatifd.traces.native import NativeReader
from whatifd.traces.records import SYNTAXES, TraceFile
from whatifd.traces.strays import is_named_for_notes, is_wording

LEAVE_OUT = "If this file holds no traces, move it, or leave it out of source.path."

# A rotated log has a number or a date after its ending.
_KNOWN = re.compile(rf"({'|'.join(map(re.escape, SYNTAXES))}|\.(jsonl|ndjson)[.-][\d._-]+)(\.gz)?$", re.I)
_NEVER_CASES = re.compile(
    r"(package|package-lock|npm-shrinkwrap|composer|[jt]sconfig|.+\.lock)\.json|pnpm-lock\.yaml|~\$.*|Thumbs\.db"
    r"|(readme|licen[cs]e|changelog|notice)(\.txt|\.md)?"
    r"|.*\.(lock|rst|html?|svg|ipynb|py|[cm]?[jt]sx?|go|rs|rb|java|sh|sql|css|map|toml|ini|cfg|j2|jinja2?)"
    r"|.*\.(sha\d*|md5)(sum)?|.*\.(crc|sig|asc|dvc)|.*Zone\.Identifier",  # These bear their file's name.
    re.I,
)
_UNREADABLE_DATA = re.compile(
    r"\.(arrow|feather|avro|orc|xls[xmb]?|ods|numbers|zip|tar|tgz|tar\.gz|zstd?|bz2|xz|lz4|7z|rar"
    r"|db|sqlite3?|duckdb|pkl|pickle|msgpack|pb|binpb)$",
    re.I,
)
_BACKUP = re.compile(r"(\.(bak|backup|orig|old)|~)$", re.I)
_JSON = re.compile(r'\s*(\[\s*)*\{\s*"|\s*(\[\s*)+"')
_RECORD_KEY = re.compile(
    r"""["'](role|input|messages|question|trace_?id)["']\s*:"""
    r"|^\s*- (input|messages|question):|<(input|question)>",
    re.I | re.M,
)
_SAID = re.compile(r"[?\uff1f\u061f]\W*$|^\W*(user|human|customer|assistant|agent|ai|bot|q|a)\s*:", re.I)
_NAMED_FOR_CASES = re.compile(
    r"(?<![a-z])(case|question|trace|conversation|chat|querie|ticket|request|input|transcript|utterance)s|golden",
    re.I,
)
_CODE_OR_PAGE = re.compile(r"\.(html?|py|[cm]?[jt]sx?)$", re.I)
_LITERAL_CASE = re.compile(r"""\b(input|question)["']?\s*[:=]\s*["'][^"'\n]+ """)
_CASE_COLUMN = re.compile(r"<t[hd][^>]*>\s*(input|question)\s*</t[hd]>", re.I)
_FEWEST_LITERALS = 3
_HEAD_BYTES = 2**14


def is_boilerplate(file: TraceFile) -> bool:
    """Whether it is a README, code, a lock file or the like, which goes without saying."""
    return bool(_NEVER_CASES.fullmatch(file.path.name))


def is_worth_opening(file: TraceFile) -> bool:
    """Raises `SourceError` for a file that may hold cases and cannot be read."""
    name = file.path.name
    if is_boilerplate(file):
        if _CODE_OR_PAGE.search(name) and file.path.is_file() and _spells_out_cases(_head(file)):
            raise _unreadable(file)
        return False
    if _KNOWN.search(name):
        return True
    if not file.path.is_file() or _is_backup(file.path):
        return False
    if _UNREADABLE_DATA.search(name):
        raise _unreadable(file)
    head = _head(file)
    lines = [line for line in head.splitlines() if line.strip()]
    if "\0" in head or not lines:
        return False
    if _JSON.match(head) or _is_header(lines[0]):
        return True
    is_talk = 2 * sum(bool(_SAID.search(line[:30] + line[-10:])) for line in lines) >= len(lines)
    is_manual = name.lower().endswith(".md")  # It may describe the cases, and show one.
    is_list = any(map(is_wording, lines)) and not is_named_for_notes(name)
    if is_talk or (not is_manual and (is_list or _RECORD_KEY.search(head) or _NAMED_FOR_CASES.search(name))):
        raise _unreadable(file)
    return False


def _spells_out_cases(code: str) -> bool:
    """A script that exports traces names the same keys, but gives them no words."""
    has_cases = len(_LITERAL_CASE.findall(code)) >= _FEWEST_LITERALS or _CASE_COLUMN.search(code)
    return bool(has_cases) and "whatifd" not in code  # Its own report, or a script that writes its traces.


def _is_backup(path: Path) -> bool:
    return bool(_BACKUP.search(path.name)) and (path.parent / _BACKUP.sub("", path.name)).is_file()


def _head(file: TraceFile) -> str:
    with file.open() as stream:
        head = stream.read(_HEAD_BYTES)
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return head.decode("utf-16" if is_wide else "utf-8-sig", errors="ignore")


def _is_header(line: str) -> bool:
    cells = re.split(r"[,;\t|]", line)
    return len(cells) > 1 and NativeReader({}).accepts(dict.fromkeys(cells))


def _unreadable(file: TraceFile) -> SourceError:
    return SourceError(
        f"{file.name} may hold cases, in a form that cannot be read. Save it as JSON Lines, JSON, CSV or "
        "YAML. " + LEAVE_OUT
    )
