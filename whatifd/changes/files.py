"""The edits to one of the project's files since the base commit."""

from collections.abc import Collection
from pathlib import Path

from whatifd.changes.prose import gap_of, mixed_prose, prose_spans
from whatifd.changes.records import Action, Edit
from whatifd.changes.spans import Span, edits_of, line_spans, mixed_lines, shortened
from whatifd.experiment.edits import kinds
from whatifd.experiment.edits.files import CodeEdits

_LONGEST_SPLIT = 300_000


class FileChange:
    """Prose is split like a prompt, and code into hunks. A new, deleted, binary or huge file is one edit."""

    def __init__(self, code: CodeEdits, path: Path) -> None:
        self.path, name = path, code.name(path)
        old, self._new = code.text(path, at_base=True), code.text(path)
        self.is_prose = path.suffix in kinds.PROSE
        self._spans: list[Span] = []
        is_text = old and self._new and "\ufffd" not in old + self._new and not path.is_symlink()
        if is_text and len(old + self._new) <= _LONGEST_SPLIT and not kinds.is_test(Path(name)):
            self._spans = (prose_spans if self.is_prose else line_spans)(old, self._new)
        action: Action = "removed" if not path.exists() else "added" if self._new and not old else "changed"
        whole = Edit(kind="file", action=action, place=name, file=name, text=shortened(self._new or old))
        self.edits = edits_of(self._spans, "file", name, is_file=True) or {"whole": whole}

    def without(self, dropped: Collection[str]) -> str | None:
        """Its text, or `None` where it is as at the base commit."""
        if len(dropped) == len(self.edits):
            return None
        if self.is_prose:
            return mixed_prose(self._spans, dropped, ending=gap_of(self._new))
        return mixed_lines(self._spans, dropped)
