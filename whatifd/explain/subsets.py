"""A subset of the change's edits as a variant, with a copy of the code where it needs one."""

import json
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from whatifd import git
from whatifd.base.hashing import digest
from whatifd.changes.split import SplitChange
from whatifd.experiment.arms import Arms
from whatifd.experiment.edits.wrapping import pair_arms
from whatifd.experiment.session import Session
from whatifd.explain.search.readings import Subset
from whatifd.git.files import place_file
from whatifd.replay.case import Case
from whatifd.replay.code import Code
from whatifd.replay.variant import Variant, side_by_side

Reverts = Mapping[Path, str | None]
"""The text of each file that differs from today's, or `None` for one that is as at the base commit."""


class Subsets:
    """`cases` are all that are known. The variants' names are new to the store, so their draws are fresh."""

    def __init__(self, session: Session, arms: Arms, split: SplitChange, cases: list[Case]) -> None:
        self._session, self._arms, self._split, self._cases = session, arms, split, cases
        self.everything: Subset = frozenset(range(len(split.edits))) - split.fixed
        # A hunk may set the same value as the config does, and the recorded value would hide that.
        self._original = replace(arms.original, varied=()) if arms.choice.mode == "ref" else arms.original
        self._copies: dict[str, tuple[Code, ExitStack]] = {}
        session.cleanup.push_async_callback(self.keep_only, ())

    def variant(self, kept: Subset, case: Case, *, role: str = "edits") -> Variant:
        """Raises `ConfigError` if a tool that the change takes from the recording would really run."""
        reverts = self.reverts(kept)
        name = f"{role}-{digest(sorted((self._relative(p), text) for p, text in reverts.items()))[:8]}"
        if reverts and name not in self._copies:
            self._copies[name] = self._copy(reverts)
        code = self._copies[name][0] if reverts else Code()
        edits = self._split.edits_without(self.everything - kept, case)
        is_paced = self._arms.candidate.variant.is_paced
        return side_by_side([Variant(name, code, edits, self._original, role, is_paced)])[0]

    def reverts(self, kept: Subset) -> Reverts:
        """With the config's own prompt and tools files, since the agent may read them for itself."""
        if self._arms.choice.mode != "ref":
            return {}
        dropped, change, case = self.everything - kept, self._arms.config.change, self._cases[0]
        reverts, changed = self._split.files_without(dropped), self._arms.choice.changed or ()
        mixed = replace(self._arms.candidate.variant, edits=self._split.edits_without(dropped, case))
        if (file := _among(change.system_prompt_file, changed)) and self._split.keys(
            self._split.prompt, dropped
        ):
            reverts[file] = mixed.settings(case).system_prompt
        if (file := _among(change.tools_file, changed)) and self._split.keys(self._split.tools, dropped):
            reverts[file] = None if mixed.edits.tools is None else tools_text(mixed, case)
        return reverts

    async def keep_only(self, names: Collection[str]) -> None:
        """End the processes of every other variant that has a copy of the code, and delete the copy."""
        for name in [name for name in self._copies if name not in names]:
            await self._session.discard(name)
            self._copies.pop(name)[1].close()

    def _copy(self, reverts: Reverts) -> tuple[Code, ExitStack]:
        config, choice = self._arms.config, self._arms.choice
        assert choice.ref and choice.changed and self._split.root
        with ExitStack() as stack:
            copy = stack.enter_context(git.checkout(config.folder, choice.ref))
            for path in choice.changed:
                if path not in reverts or reverts[path] is not None:
                    place_file(path, copy / self._relative(path), reverts.get(path))
            git.add_ignored(self._split.root, copy)
            if unpaired := pair_arms(config, copy, choice.changed):
                unpaired.check(call.name for case in self._cases for call in case.recorded_calls)
            today = self._session.keys.code(self._arms.candidate)
            texts = {self._relative(path): text for path, text in reverts.items()}
            fingerprint = digest(git.tree_of(config.folder, choice.ref), today, texts)
            return Code(checkout=copy, fingerprint=fingerprint), stack.pop_all()

    def _relative(self, path: Path) -> str:
        assert self._split.root
        return path.relative_to(self._split.root).as_posix()


def tools_text(variant: Variant, case: Case) -> str:
    """As `change.tools_file` takes them."""
    tools = [*variant.tools(case), *variant.provider_tools(case)]
    return json.dumps(tools, indent=2, ensure_ascii=False, default=str) + "\n"


def _among(file: Path | None, changed: Collection[Path]) -> Path | None:
    return file.resolve() if file and file.resolve() in changed else None
