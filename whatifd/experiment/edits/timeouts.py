"""Whether a change may have set how long the agent waits for its model."""

import re
from pathlib import Path

from whatifd.experiment.edits import kinds
from whatifd.experiment.edits.files import CodeEdits
from whatifd.replay.variant import Edits

_LIMIT = re.compile(r"time_?out|deadline|wait_for|max-time|\bcurl\b.* -m\b", re.IGNORECASE)


def may_set_a_timeout(edits: Edits, code: CodeEdits | None) -> bool:
    """In a file of settings, the word may be on a line above the edited one."""
    texts = [str(edits.overrides)]
    if code:
        texts += [hunk.new for hunk in code.hunks if not kinds.is_prose(Path(hunk.path))]
        texts += [code.text(path) for path in code.files if kinds.is_data(path) and not code.is_aside(path)]
    return any(map(_LIMIT.search, texts))
