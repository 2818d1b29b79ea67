"""Whether a change may swap the model of an agent whose rules the judge does not know."""

import re
from collections.abc import Iterator, Sequence

from whatifd.experiment.arms import Arms
from whatifd.experiment.evidence import replays_of
from whatifd.experiment.results import Pair
from whatifd.traces.messages import text_of
from whatifd.traces.turns import user_text
from whatifd.verdict.outcome import Arm

_WORD = re.compile(r"[^\W\d_]+")
_MODEL = re.compile(
    r"""model(?:_?name|_?id)?["']?(?:: \w+)? ?[:=,] ?(?:["']([\w./:@-]+)["']|([\w./]+-[\w./:@-]+))""", re.I
)
# What may be a model's name: a word in quotes that is no key, a line's bare value, gpt-4o or Models.BIG.
_NAME = re.compile(
    r"""(?m)["'`]([\w./:@-]{2,200})["'`](?!:)"""
    r"|[:=][ \t]*([A-Za-z][\w./:@-]{1,200})[ \t]*(?:#|\r?$)"
    r"|\b([A-Za-z][\w.]{1,40}-[\w.-]{0,40}\d[\w.:@-]{0,40})"
    r"|(?i:\bmodel\w{0,20}(?:=|\.|::)([\w.]+))"
)
# As in `Model: openai.GPT4o,`, `const mainModel = BIG;`, `.model(BIG)` and `MODELS[0]`.
_MODEL_SETTING = re.compile(r"""(?i)\b\w{0,40}model(?:s|_?name|_?id)?["']? ?[:=(\[][^,;)#\n]{1,200}""")
_IDENTIFIER = re.compile(r"\b[A-Za-z_]\w+")
# The rest of `BIG = "careful"`, `const BIG: &str = "careful"` or `BIG = os.getenv("BIG", "careful")`.
_SET_TO_A_NAME = r"""[\w :"'&]{0,40}[:=] *(?:[\w.:]*(?i:env)\S* ?)?["'`][\w./:@-]{2,200}["'`]"""
_MOST_LOOKED_UP = 50


def swaps_model_unseen(arms: Arms, results: Sequence[Pair], without_policy: Sequence[Pair]) -> bool:
    """Another model may break any rule. Only the agent's requests could show that it has none."""
    if not ("model" in arms.edits.keys or _may_swap_model_in_code(arms, results)):
        return False
    if any(replay.requests for replay in replays_of(results, "control")):
        return any(_have_rules(without_policy, "control"))
    have_rules = list(_have_rules(results, "candidate"))
    return not have_rules or any(have_rules)


def _have_rules(results: Sequence[Pair], arm: Arm) -> Iterator[bool]:
    """For each request of that arm. Any word that an agent adds to the conversation may be a rule."""
    for result in results:
        for replay in replays_of([result], arm):
            case, turns = result.case, replay.output.turns if replay.output else ()
            users = _words(user_text(case.messages), case.asked, *(turn.user_message for turn in turns))
            anyones = users | _words(*map(text_of, case.messages), *(turn.text for turn in turns[:-1]))
            for request in replay.requests:
                added = (_words(request.prompt) - users) | (_words(*request.earlier) - anyones)
                yield bool(request.instructions or added)


def _words(*texts: str) -> set[str]:
    return set(_WORD.findall(" ".join(texts).lower()))


def _may_swap_model_in_code(arms: Arms, results: Sequence[Pair]) -> bool:
    """Where no requests show the models, any name that leaves the code may be one."""
    if _gone(arms, _MODEL):  # Other calls may use both models, or this one may bypass the relay.
        return True
    before, after = (_models_asked(results, arm) for arm in ("control", "candidate"))
    if before and after:
        return before != after or any(map(_starts_with_another_model, results))
    return bool(_gone(arms, _NAME)) or _sets_model_anew(arms) or _drops_a_named_value(arms)


def _drops_a_named_value(arms: Arms) -> bool:
    """As where `chat(BIG)` becomes `chat(SMALL)`, and BIG is set to what may be a model's name."""
    if not (edits := arms.choice.edits):
        return False
    dropped = sorted(_gone(arms, _IDENTIFIER))
    for name in dropped[:_MOST_LOOKED_UP]:
        setting = re.compile(rf"\b{name}\b{_SET_TO_A_NAME}")
        files = edits.modules_holding([name]) | edits.code_holding(name)
        if any(setting.search(edits.text(edits.folder / file)) for file in files):
            return True
    return len(dropped) > _MOST_LOOKED_UP


def _sets_model_anew(arms: Arms) -> bool:
    """No name need leave the code: a new setting overrides a default, and two models may trade places."""
    hunks = arms.choice.edits.hunks if arms.choice.edits else ()
    before, after = (
        sorted(" ".join(setting.split()) for text in texts for setting in _MODEL_SETTING.findall(text))
        for texts in ([hunk.old for hunk in hunks], [hunk.new for hunk in hunks])
    )
    return before != after


def _models_asked(results: Sequence[Pair], arm: Arm) -> set[tuple[int, str]]:
    """Each with its place among the models of a replay, since two may trade places."""
    asked = (
        [str(each.settings.get("model")) for each in replay.requests] for replay in replays_of(results, arm)
    )
    return {pair for models in asked for pair in enumerate(dict.fromkeys(models))}


def _starts_with_another_model(result: Pair) -> bool:
    """As where an agent that routes between two models now sends more cases to one of them."""
    before, after = (
        {m for at, m in _models_asked([result], arm) if not at} for arm in ("control", "candidate")
    )
    return bool(before and after) and before.isdisjoint(after)


def _gone(arms: Arms, name: re.Pattern[str]) -> set[str]:
    """Those that left the code, or whose place another has. A line that only moved does not count."""
    hunks = arms.choice.edits.hunks if arms.choice.edits else ()
    names = [[set(map("".join, name.findall(text))) for text in (hunk.old, hunk.new)] for hunk in hunks]
    kept = set().union(*(new for _, new in names))
    return set().union(*(old - (new or kept) for old, new in names))
