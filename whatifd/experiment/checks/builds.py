"""Finding out whether a program that cannot be watched is made from the edited files, or is an old build.

In a copy of the working tree, each file in turn is spoilt. A program that runs as before does not need it.
Then each edited line of the others gets a canary, which shows whether a replay comes there.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import filterfalse, islice
from pathlib import Path

from whatifd import git
from whatifd.errors import ConfigError
from whatifd.experiment.arms import Arms
from whatifd.experiment.checks.effects import observe
from whatifd.experiment.checks.reactions import ORDER, doings, failed, is_steady, of_many_kinds, says_the_word
from whatifd.experiment.edits.canaries import proofs_for
from whatifd.experiment.edits.coverage import coverage_of
from whatifd.experiment.edits.programs import Programs, Proof, Site, is_met
from whatifd.experiment.edits.scripts import line_edit
from whatifd.experiment.results import Pair
from whatifd.experiment.session import Session
from whatifd.git.files import place_file
from whatifd.replay.case import Case, Replay
from whatifd.replay.variant import Variant

_NAME = "build-check"
# With more, one file stands for those of its kind in its folder.
_MOST_TRIED_APART = 8
_MOST_BUILDS = 32
_MOST_CASES = 100


async def try_files(session: Session, arms: Arms, results: Sequence[Pair]) -> None:
    """Note in the candidate's `needs_files` and `unreached` what came of the edits not yet proved."""
    edits, answered = arms.choice.edits, [r for r in results if r.candidate[0].output]
    if not (arms.config.target.runs_users_code and edits and edits.files and answered):
        return
    if not (paths := coverage_of(edits, observe(arms, results), arms.config.target).to_try):
        return
    groups: dict[object, list[Path]] = {}
    for path in paths:
        kind = path if len(paths) <= _MOST_TRIED_APART else (path.parent, path.suffix)
        groups.setdefault(kind, []).append(path)
    varied = of_many_kinds(answered)
    cases = [result.case for result in (*varied, *(r for r in answered if not any(r is v for v in varied)))]
    async with _trial(session, arms.candidate.variant) as trial:
        await trial.learn_the_usual(cases[: len(varied)])
        needed = [path for group in groups.values() if await trial.needs(group[0]) for path in group]
        programs = Programs(
            edits.text,
            lambda path: edits.text(path, at_base=True),
            lambda name: filterfalse(edits.is_aside, git.files_holding(session.config.folder, [name])),
        )
        wanted = [
            (line_edit(line).name, proof)
            for path in needed
            for line in (paths[path] if path.exists() and programs[path].is_code else ())
            for proof in proofs_for(programs[path], line)
        ]
        reached = await trial.reached(programs, [proof for _, proof in wanted], cases[:_MOST_CASES])
    attempt = answered[0].candidate[0]
    assert attempt.replay
    attempt.replay = replace(
        attempt.replay,
        needs_files=attempt.replay.needs_files | {edits.mark_of(path): path in needed for path in paths},
        unreached=[
            *attempt.replay.unreached,
            *(name for name, proof in wanted if not is_met(proof, reached)),
        ],
    )


@asynccontextmanager
async def _trial(session: Session, candidate: Variant) -> AsyncIterator["_Trial"]:
    root = git.repo_root(session.config.folder)
    assert root
    with git.checkout(root, "HEAD") as copy:
        for path in git.changed_files(root, "HEAD"):
            place_file(path, copy / path.relative_to(root))
        git.add_ignored(root, copy)
        code = replace(candidate.code, checkout=copy)
        try:
            yield _Trial(
                session, replace(candidate, name=_NAME, code=code, stored_as=candidate.draws), root, copy
            )
        finally:
            await session.discard(_NAME)


class _Trial:
    def __init__(self, session: Session, variant: Variant, root: Path, copy: Path) -> None:
        self._session, self._variant, self._root, self._copy = session, variant, root, copy
        self._usual: list[tuple[Case, Replay]] = []

    async def learn_the_usual(self, cases: Sequence[Case]) -> None:
        """A case that fails in the unspoilt copy can show nothing."""
        for case in cases:
            if (replay := await self._replay(case)) and not replay.fault:
                self._usual.append((case, replay))

    async def needs(self, path: Path) -> bool:
        for case, usual in self._usual:
            async with self._with_texts({path: ORDER}):
                replay = await self._replay(case)
            if replay is None or failed(replay) or says_the_word(replay, usual):
                return True
            differs = not replay.fault and doings(replay) != doings(usual)
            if differs and await is_steady(self._session, self._variant, case, usual):
                return True
        return False

    async def reached(self, programs: Programs, wanted: Sequence[Proof], cases: Sequence[Case]) -> set[Site]:
        """Replays until each proof is met. A canary that breaks the build is left out."""
        sites = sorted({site for proof in wanted for way in proof for site in way})
        files = {site: self._copy.parent / f"canary-{number}" for number, site in enumerate(sites)}

        def found() -> set[Site]:
            return {site for site, file in files.items() if file.exists()}

        def still_open(group: Sequence[Site]) -> list[Site]:
            done = found()
            needed = {site for proof in wanted if not is_met(proof, done) for way in proof for site in way}
            return [site for site in group if site in needed and site not in done]

        pending = [sites]
        for group in islice(pending, _MOST_BUILDS):
            if not (group := still_open(group)):
                continue
            texts = {
                path: programs[path].with_canaries({n: files[at, n] for at, n in group if at == path})
                for path in {path for path, _ in group}
            }
            async with self._with_texts(texts):
                for case in cases:
                    replay = await self._replay(case)
                    if replay is None or (failed(replay) and case is cases[0]):
                        pending += [group[::2], group[1::2]] if len(group) > 1 else []
                        break
                    if not still_open(group):
                        break
        return found()

    @asynccontextmanager
    async def _with_texts(self, texts: Mapping[Path, str]) -> AsyncIterator[None]:
        """A file that was deleted comes back, since a build would take it in."""
        copies = {path: self._copy / path.relative_to(self._root) for path in texts}
        await self._session.discard(_NAME)
        for path, file in copies.items():
            place_file(path, file, texts[path])
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(texts[path], encoding="utf-8")
        yield
        await self._session.discard(_NAME)
        for path, file in copies.items():
            place_file(path, file)
            if file.is_file() and not file.is_symlink():
                file.touch()  # So that make builds it again.

    async def _replay(self, case: Case) -> Replay | None:
        """`None` where the program does not start."""
        try:
            return await self._session.runner(self._variant).replay(case)
        except ConfigError:
            return None
