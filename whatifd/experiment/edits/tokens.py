"""Other languages without what changes nothing: comments, layout, local names and plain log lines."""

import re
from collections.abc import Sequence
from pathlib import PurePath

from whatifd.experiment.edits.hunks import Hunk

_STRING = r"""(?P<string>"{3}.*?"{3}|`(?:[^`\\]|\\.)*`|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')|\\."""
_REGEX = r"(?:(?<=[=(,:])|(?<=[=(,:] ))/(?![/*])(?:[^/\\\n]|\\.)+/"
_BRACED = re.compile(rf"{_STRING}|{_REGEX}|(?P<skip>//(?!go:)[^\n]*|/\*.*?\*/|[^\S\n]+)", re.DOTALL)
_HEREDOC = r"""(?<!\d)<<(?:[-~] ?| ?(?=['"A-Z_]))['"]?(?P<tag>\w+)\b.*?^[^\S\n]*(?P=tag)\r?$"""
_SHELL_LIKE = re.compile(
    rf"{_HEREDOC}|{_STRING}|(?P<skip>(?<!\S)#(?![!{{])[^\n]*|^[^\S\n]+|[^\S\n]+$)", re.S | re.M
)
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?")
_OTHER_BRACED = re.compile(r"\.(go|java|kt|cs|rs|swift|scala|c|cc|cpp|h|hpp|php|dart)")
_LOG_LINE = re.compile(
    r"(?P<logger>console(?=\.(?:error|warn))|logger|log)\.(?:debug|info|warn|error)"
    r"\((?P<values>(?:(?:\"[^\"]*\"|`(?:[^`$]|\$\{\w+\})*`|\w+),?)*)\);?"
)
_DECLARED = re.compile(r"\b(?:const|let|var|function) +(\w+)")
_IMPORT = re.compile(r"""\s*(import\b.*|(use|using) [\w:.{}, *]+;|(\w+ )?"[\w./-]+")?\s*""")
# It names nothing, so it is there for what that file of the project does.
_RUNS_A_FILE = re.compile(r"""(?m)^\s*(?:(?:import|require) ["']\.|(?:require_relative|load|source) )""")
# What formatters add and take away.
_OPTIONAL = re.compile(r";|,(?=[)\]}])|\((\w+)\)(?==>)")


def is_script(path: str) -> bool:
    return bool(_SCRIPT.fullmatch(PurePath(path).suffix))


def is_code(path: str) -> bool:
    return _syntax_of(path) is not None


def has_braces(path: str) -> bool:
    return _syntax_of(path) is _BRACED


def real_hunks(hunks: Sequence[Hunk], old: str, new: str) -> list[Hunk]:
    """Those that change the code, given the file's two versions."""
    if not (hunks and (syntax := _syntax_of(path := hunks[0].path))):
        return list(hunks)
    old = with_new_names(old, new) if is_script(path) else old
    before, after = (_bare_lines(text, syntax, is_script(path)) for text in (old, new))

    def joined(lines: list[str], numbers: range | None = None) -> str:
        chosen = lines[numbers.start - 1 : numbers.stop - 1] if numbers is not None else lines
        if syntax is _SHELL_LIKE:
            return "\n".join(filter(None, chosen))
        return _OPTIONAL.sub(lambda match: match[1] or "", "".join(chosen))

    if joined(before) == joined(after):
        return []
    return [hunk for hunk in hunks if joined(before, hunk.old_lines) != joined(after, hunk.lines)]


def only_adds_imports(hunk: Hunk) -> bool:
    was, now = (set(re.findall(r"[\w./@-]+", text)) for text in (hunk.old, hunk.new))
    lines = (hunk.old + hunk.new).splitlines()
    is_list = hunk.path.endswith(".go") or all(not line.strip().startswith('"') for line in lines)
    return was <= now and is_list and all(map(_IMPORT.fullmatch, lines)) and not _RUNS_A_FILE.search(hunk.new)


def only_closes(hunk: Hunk) -> bool:
    """Whether it only ends a block or a list, whose start is an edit of its own."""
    return bool(re.fullmatch(r"(?:[\s)\]},;]|\b(?:fi|done|esac|end)\b)*", hunk.old + hunk.new))


def with_new_names(old: str, new: str) -> str:
    """The old script, with each name that is gone replaced by the one that is declared in its stead."""

    def only_in(text: str, other: str) -> list[str]:
        words = set(re.findall(r"\w+", other))
        return [name for name in dict.fromkeys(_DECLARED.findall(text)) if name not in words]

    gone, fresh = only_in(old, new), only_in(new, old)
    for was, now in zip(gone, fresh, strict=True) if len(gone) == len(fresh) else ():
        # Other code may know it as an export, a property or a word in a string.
        strings = " ".join(match["string"] or "" for match in _BRACED.finditer(old))
        is_in_text = re.search(rf"\b{was}\b", re.sub(r"\$\{.*?\}", "", strings))
        if not (
            is_in_text or re.search(rf"(export.*\b|\.){was}\b|[{{,]\s*{was}\s*[,}}:]", old.replace("${", ""))
        ):
            old = re.sub(rf"\b{was}\b", now, old)
    return old


def _syntax_of(path: str) -> re.Pattern[str] | None:
    suffix = PurePath(path).suffix
    if is_script(path) or _OTHER_BRACED.fullmatch(suffix):
        return _BRACED
    return _SHELL_LIKE if suffix in (".sh", ".bash", ".rb", ".pl", ".ex", ".exs") else None


def _bare_lines(text: str, syntax: re.Pattern[str], has_one_kind_of_quote: bool) -> list[str]:
    def bare(match: re.Match[str]) -> str:
        if match["skip"]:
            return "\n" * match[0].count("\n")
        # Marked, so that what is in a string is never taken for layout.
        string = re.sub(r"[;,]", lambda mark: f"<{ord(mark[0])}>", match[0])
        if match["string"] and has_one_kind_of_quote and string[0] != "`":
            return '"' + re.sub(r"""\\?(["'])""", lambda quote: f"<{ord(quote[1])}>", string[1:-1]) + '"'
        return string.replace("\n", "<10>\n")

    def is_plain_log(line: str) -> bool:
        """One that shows only text, and names that the code above it has."""
        if not (log := _LOG_LINE.fullmatch(line)):
            return False
        names = re.findall(r"\w+", re.sub(r'"[^"]*"|`[^`$]*|\}[^`$]*`?', " ", log["values"]))
        return {*names, log["logger"]} <= words

    lines: list[str] = []
    words = {"console"}
    for line, source in zip(syntax.sub(bare, text).split("\n"), text.split("\n"), strict=True):
        # After `if (x)` or `else` with no brace, a new line takes the place of the branch.
        is_branch = bool(lines) and bool(re.match(r"\}?(else)?(if\(.*\))?$", lines[-1].lstrip("}") or "{"))
        lines.append("" if is_plain_log(line) and not is_branch else line.rstrip("\r"))
        words.update(re.findall(r"\w+", source))
    return lines
