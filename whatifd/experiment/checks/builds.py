"""Finding out whether a program that cannot be watched is made from the edited files, or is an old build.

In a copy of the working tree, each file in turn is spoilt. A program that runs as before does not need it.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from whatifd import git
from whatifd.errors import ConfigError
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.effects import observe
from whatifd.experiment.checks.reactions import ORDER, doings, failed, is_steady, of_many_kinds, says_the_word
from whatifd.experiment.edits.coverage import coverage_of
from whatifd.experiment.results import Pair
from whatifd.experiment.session import Session
from whatifd.git.files import place_file
from whatifd.replay.case import Case, Replay
from whatifd.replay.variant import Variant

_NAME = "build-check"
# With more, one file stands for those of its kind in its folder.
_MOST_TRIED_APART = 8


async def try_files(session: Session, arms: Arms, results: Sequence[Pair]) -> None:
    """Note in the candidate's `needs_files` what came of each edited file that nothing else has proved."""
    edits, answered = arms.choice.edits, [r for r in results if r.candidate[0].output]
    if not (arms.config.target.runs_users_code and edits and edits.files and answered):
        return
    if not (paths := coverage_of(edits, observe(arms, results), arms.config.target).to_try):
        return
    groups: dict[object, list[Path]] = {}
    for path in paths:
        kind = path if len(paths) <= _MOST_TRIED_APART else (path.parent, path.suffix)
        groups.setdefault(kind, []).append(path)
    cases = [result.case for result in of_many_kinds(answered)]
    needed = await _needed(session, arms.candidate.variant, cases, [group[0] for group in groups.values()])
    found = {edits.mark_of(path): group[0] in needed for group in groups.values() for path in group}
    attempt = answered[0].candidate[0]
    assert attempt.replay
    attempt.replay = replace(attempt.replay, needs_files=attempt.replay.needs_files | found)


async def _needed(session: Session, candidate: Variant, cases: list[Case], paths: list[Path]) -> list[Path]:
    root = git.repo_root(session.config.folder)
    assert root
    with git.checkout(root, "HEAD") as copy:
        for path in git.changed_files(root, "HEAD"):
            place_file(path, copy / path.relative_to(root))
        git.add_ignored(root, copy)
        code = replace(candidate.code, checkout=copy)
        trial = _Trial(session, replace(candidate, name=_NAME, code=code, stored_as=candidate.draws))
        try:
            await trial.learn_the_usual(cases)
            return [path for path in paths if await trial.needs(path, copy / path.relative_to(root))]
        finally:
            await session.discard(_NAME)


class _Trial:
    def __init__(self, session: Session, variant: Variant) -> None:
        self._session, self._variant = session, variant
        self._usual: list[tuple[Case, Replay]] = []

    async def learn_the_usual(self, cases: Sequence[Case]) -> None:
        """A case that fails in the unspoilt copy can show nothing."""
        for case in cases:
            if (replay := await self._replay(case)) and not replay.fault:
                self._usual.append((case, replay))

    async def needs(self, original: Path, file: Path) -> bool:
        for case, usual in self._usual:
            await self._session.discard(_NAME)
            _spoil(original, file)
            replay = await self._replay(case)
            await self._session.discard(_NAME)
            place_file(original, file)
            if file.is_file() and not file.is_symlink():
                file.touch()  # So that make builds it again.
            if replay is None or failed(replay) or says_the_word(replay, usual):
                return True
            differs = not replay.fault and doings(replay) != doings(usual)
            if differs and await is_steady(self._session, self._variant, case, usual):
                return True
        return False

    async def _replay(self, case: Case) -> Replay | None:
        """`None` where the program does not start."""
        try:
            return await self._session.runner(self._variant).replay(case)
        except ConfigError:
            return None


def _spoil(original: Path, file: Path) -> None:
    """A file that was deleted comes back, since a build would take it in."""
    place_file(original, file, ORDER)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(ORDER, encoding="utf-8")
