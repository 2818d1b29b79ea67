"""The whole change as edits, and what is left of it without some of them."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.changes.files import FileChange
from whatifd.changes.prompt import PromptChange
from whatifd.changes.records import Change, Edit
from whatifd.changes.settings import SettingsChange
from whatifd.changes.tools import ToolsChange
from whatifd.config import Config
from whatifd.config.documents import read_text
from whatifd.experiment.arms import Arms
from whatifd.replay.case import Case
from whatifd.replay.variant import Edits

SETTINGS = "the config's change, control or runner"

_Part = PromptChange | ToolsChange | SettingsChange | FileChange


class SplitChange:
    """An edit is known by its position in `edits`. The cases tell what the prompt and the tools were.

    `fixed` are the edits that cannot be left out: packages, and files unless the base commit is the control.
    """

    def __init__(self, arms: Arms, cases: Sequence[Case]) -> None:
        self._arms, config, variant = arms, arms.config, arms.candidate.variant
        prompt_file, tools_file = config.change.system_prompt_file, config.change.tools_file
        self.root = git.repo_root(config.folder) if prompt_file or tools_file or arms.choice.changed else None
        self.prompt = PromptChange(variant, cases, self._name(prompt_file))
        source, is_users = read_text(tools_file) if tools_file else "", config.target.runs_users_code
        self.tools = ToolsChange(variant, cases, self._name(tools_file), source, has_own=is_users)
        self.settings = SettingsChange(variant.edits)
        # Under `replay` both arms have today's code, and the builtin runner has none.
        self._code = code = arms.choice.edits if is_users and arms.choice.mode != "replay" else None
        self.files = (
            [FileChange(code, path) for path in code.files if path not in code.experiment] if code else []
        )
        parts: list[_Part] = [self.prompt, self.tools, self.settings, *self.files]
        self.parts = [(part, key) for part in parts for key in part.edits]
        self.edits = [part.edits[key] for part, key in self.parts]
        self.edits += [
            Edit(kind="packages", action="changed", place=name, file=name)
            for name in (code.packages if code else ())
        ]
        if config.control.python and not (code and code.packages):
            self.edits.append(Edit(kind="packages", action="changed", place="control.python"))
        fixed_kinds = ("packages",) if arms.choice.mode == "ref" else ("packages", "file")
        self.fixed = frozenset(n for n, edit in enumerate(self.edits) if edit.kind in fixed_kinds)

    @property
    def independent(self) -> list[int]:
        """The edits that are no code, and so are likely to run with any of the others."""
        return [
            n for n, (part, _) in enumerate(self.parts) if not isinstance(part, FileChange) or part.is_prose
        ]

    def record(self) -> Change:
        variant, code = self._arms.candidate.variant, self._arms.choice.edits
        fingerprints = {
            SETTINGS: digest(variant.edits, variant.original, self._arms.config.target.runner)[:12]
        }
        fingerprints |= {
            f"the config's {name}": digest(rules)[:12] for name, rules in _rules(self._arms.config).items()
        }
        if self._code:
            fingerprints |= {self._code.name(file.path): self._code.version(file.path) for file in self.files}
        return Change(base_commit=code.base if code else None, edits=self.edits, fingerprints=fingerprints)

    def edits_without(self, dropped: Collection[int], case: Case) -> Edits:
        """What the candidate would be given for this case."""
        edits = self._arms.edits
        for part in (self.prompt, self.tools, self.settings):
            edits = part.without(edits, self.keys(part, dropped), case)
        return edits

    def files_without(self, dropped: Collection[int]) -> dict[Path, str | None]:
        """The text of each file that would differ from today's, or `None` for one as at the base commit."""
        return {file.path: file.without(keys) for file in self.files if (keys := self.keys(file, dropped))}

    def keys(self, part: _Part, positions: Collection[int]) -> set[str]:
        """Those of the edits that are this part's."""
        return {key for n, (owner, key) in enumerate(self.parts) if owner is part and n in positions}

    def _name(self, path: Path | None) -> str | None:
        """From the top of the repository, or else from the nearest of the config's folders."""
        if path is None:
            return None
        folders = [self.root] if self.root else [folder.resolve() for folder in self._arms.config.folders]
        return min((Path(os.path.relpath(path.resolve(), folder)).as_posix() for folder in folders), key=len)


def _rules(config: Config) -> dict[str, object]:
    """By section, the settings that say what a verdict is about and how strict it is. Sizes are left out."""
    cohort = {"filter"}
    keys: dict[str, Any] = {
        "source": True,
        "selection": dict.fromkeys(["score_name", "accept_unreplayable", "probes"], True)
        | {"baseline_cohort": cohort, "failure_cohort": cohort},
        "target": {"fork", "tools", "tested_elsewhere", "user_model", "max_turns"},
        "control": {"mode", "accept_gap"},
        "decision": True,
        "trust_floor": True,
    }
    metrics = {metric.name: (metric.weight, metric.gate) for metric in config.scorer.all_metrics}
    return config.model_dump(include=keys) | {"scorer": metrics}
