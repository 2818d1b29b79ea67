"""The seeds that the difference between two arms gives."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import filterfalse
from pathlib import PurePosixPath

from whatifd.experiment.arms import Arms
from whatifd.experiment.edits.files import CodeEdits
from whatifd.experiment.edits.hunks import Hunk, lines_of
from whatifd.experiment.edits.kinds import PROSE
from whatifd.experiment.probes.prompt_diff import prompt_edits
from whatifd.experiment.probes.seeds import Plan, Seed, changed_tool_seed, prompt_seeds, tool_seeds
from whatifd.experiment.results import Pair
from whatifd.replay.case import Case, SeenRequest

# Each case may have a prompt of its own, and finding its edits takes milliseconds.
_MOST_CASES = 200
_LINES_PER_SEED = 12
_MOST_ENCLOSING = 4
_HEADING = re.compile(r"#+ |\[.+\]\s*$")


def plan_for(arms: Arms, sample: Sequence[Pair]) -> Plan:
    """From `change`, from the code's edits, and from what the relay saw the arms send."""
    sample, edits = sample[:_MOST_CASES], arms.edits
    cases, requests = [pair.case for pair in sample], [each for pair in sample if (each := _requests(pair))]
    code = arms.choice.edits if arms.config.target.runs_users_code else None
    old_tools = {
        tool.get("function", {}).get("name"): tool for case in cases for tool in arms.original.tools(case)
    }
    seeds = [
        *prompt_seeds(prompts for case in cases for prompts in _prompts(arms, case)),
        *(() if edits.tools is None else tool_seeds(list(old_tools.values()), edits.tools)),
        *prompt_seeds((old.instructions, new.instructions) for old, new in requests),
        *prompt_seeds(((old.prompt, new.prompt) for old, new in requests), "the agent's message,"),
        *(seed for old, new in requests for seed in _relayed_tool_seeds(old, new)),
    ]
    seeds = _with_code_seeds(seeds, code) if code else seeds
    has_packages = bool(arms.config.control.python or (code and code.packages))
    has_settings = bool(edits.model or edits.overrides) or any(a.settings != b.settings for a, b in requests)
    return Plan.capped(seeds, is_blind=has_packages or has_settings)


def hunk_seeds(hunk: Hunk, file: Sequence[str]) -> Iterator[Seed]:
    """`file` has the new lines. A long hunk is cut up, since it is about several things."""
    name, enclosing = PurePosixPath(hunk.path).stem, " ".join(_enclosing(hunk, file))
    if max(len(hunk.lines), len(hunk.old_lines)) <= _LINES_PER_SEED:
        sides = [(f"{hunk.old}\n{hunk.new}", hunk.lines.start, "", 2 * _LINES_PER_SEED + 2)]
    else:
        sides = [
            (hunk.new, hunk.lines.start, "", _LINES_PER_SEED),
            (hunk.old, hunk.old_lines.start, " (removed)", _LINES_PER_SEED),
        ]
    for text, first, note, size in sides:
        lines = text.split("\n")
        for start in range(0, len(lines), size):
            if part := "\n".join(lines[start : start + size]).strip():
                # The file's name never stands alone, where one such as "app" would outweigh the edit.
                yield Seed(
                    "edit", f"{hunk.path}:{first + start}{note}", (part, f"{name} {enclosing or part}")
                )


def _with_code_seeds(seeds: list[Seed], code: CodeEdits) -> list[Seed]:
    """A prompt file whose edits all have their seeds already only lends them its name."""
    sent = {text for seed in seeds for text in seed.texts[:1]}
    names, of_hunks = dict[str, str](), list[Seed]()
    for path in filterfalse(code.is_aside, code.files):
        old, new = code.text(path, at_base=True), code.text(path)
        texts = {edit.text for edit in prompt_edits(old, new)} if sent and path.suffix in PROSE else set()
        if texts and texts <= sent:
            names |= dict.fromkeys(texts, path.stem)
        else:
            lines = lines_of(new)
            of_hunks += [seed for hunk in code.hunks_of(path) for seed in hunk_seeds(hunk, lines)]

    def named(seed: Seed) -> Seed:
        more = [f"{names[text]} {text}" for text in seed.texts[:1] if text in names]
        return replace(seed, texts=(*seed.texts, *more))

    return [*map(named, seeds), *of_hunks]


def _enclosing(hunk: Hunk, file: Sequence[str]) -> list[str]:
    """The lines that open the blocks around it, as a branch or a key does, or else the heading above.

    They often name the kind of request, where the edit itself is only a number.
    """
    depth = min(map(_indent, filter(str.strip, [*lines_of(hunk.old), *lines_of(hunk.new)])), default=0)
    found: list[str] = []
    for line in filter(str.strip, reversed(file[: hunk.lines.start - 1])):
        if _indent(line) < depth:
            found.append(line.strip())
            depth = _indent(line)
        elif not found and _HEADING.match(line):
            return [line.strip()]
        if found and (not depth or len(found) == _MOST_ENCLOSING):
            break
    return found


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _prompts(arms: Arms, case: Case) -> set[tuple[str, str]]:
    old, new = (
        runner.variant.settings(case).system_prompt or "" for runner in (arms.control, arms.candidate)
    )
    editable = arms.candidate.editable_prompts(case) if arms.edits.prompt_edits else []
    return {(old, new), *((text, arms.edits.edited(text)[0]) for text in editable)}


def _requests(pair: Pair) -> tuple[SeenRequest, SeenRequest] | None:
    """Each arm's first, since later ones differ with what the model answered."""
    old, new = pair.control[0].replay, pair.candidate[0].replay
    return (old.requests[0], new.requests[0]) if old and new and old.requests and new.requests else None


def _relayed_tool_seeds(old: SeenRequest, new: SeenRequest) -> Iterator[Seed]:
    for name in old.tools | new.tools:
        if old.tools.get(name) != new.tools.get(name):
            yield (
                changed_tool_seed(name)
                if name in old.tools
                else Seed("edit", f"the definition of {name}", (name,))
            )
