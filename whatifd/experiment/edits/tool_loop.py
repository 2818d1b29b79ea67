"""Edits to the limits and rules of an agent's tool loop, in any language.

Where the relay answers the tools, the agent gets a final reply at once. These lines then run and decide
nothing, so they are found by their text.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, takewhile
from pathlib import Path

from whatifd.experiment.edits.observed import Observed, terms_of
from whatifd.experiment.edits.scripts import indent, without_sentences

_SETTING = re.compile(
    r"\b\w*?(max(imum)?_?(agent_?|num_?)?(turns|steps|iter(ation)?s?|rounds?|loops|hops|cycles|actions|tool\w*"
    r"|(llm|model|function|remote)_?calls|chat_?completions|consecutive_auto_reply|auto_?invoke_?attempts)"
    r"|(recursion|request|tool(_?calls?)?|step|turn|iteration|run|thread)_?limit|(tool|step|turn)_?budget"
    r"|usage_?limits|stop_?when|step_?count_?is|tool_use_behavior|reset_?tool_?choice|return_?direct"
    r"|end_strategy|interrupt_?(before|after)|(needs|requires)_?approval|handle_?tool_?errors"
    r"|failure_error_function|tool_?node)\b[\"']?\]?\s*(:\s*int\s*=|:?=(?!=)|:|(?=\())",
    re.IGNORECASE,
)
_TOOL_EDGE = re.compile(r"edges?\(.*tool", re.IGNORECASE)
_HANDLING = re.compile(r"\b(tool_?calls?(_?id)?|tool_use(_id)?|tool_result|function_call(_output)?)\b", re.I)
_LOOP = re.compile(r"\s*(\} *)?(while\b|for\b.*(\b(range|count|repeat)\b|;.*;)|\w+\.times\b)")
_ASKS_MODEL = re.compile(
    r"\.(create|stream|parse|a?invoke|a?completion|post)\(|fetch\(|urlopen\(|messages|tool"
)
_COMPARISON = re.compile(r"\s*(\} *)?(else )?(el)?if\b.*(\s[<>]=?\s|\s===?\s\d)")
_DEFINITION = re.compile(r"""\b([A-Za-z_]\w+)["']?\s*(?::\s*(?:int|number|Final\S*)\s*=|:?=(?!=)|:)""")
_CALL = re.compile(r"\b(?!(?:int|getenv|get|Number|parseInt|min|max|Field)\()\w+\(")
_COMMENT = re.compile(r"(^|\s)(#|//).*")
_COUNT = re.compile(r"(?<![\w.])[1-9]\d*(?![\w.])")
_ARGUMENT = re.compile(r"[(,{]\s*([A-Za-z_]\w+)\s*[=:]\s*([1-9]\d*)(?![\w.])")
_NO_LIMIT = re.compile(
    r"retr|attempt|time|delay|temperature|top_?[kp]|penalty|seed|indent|start|split|size|length|items|level|version"
    r"|worker|digits|^(id|[gl][et])$",
    re.IGNORECASE,
)
_NO_SWITCH = re.compile(
    r"verbose|debug|log|trac(e|ing)|stream|cache|telemetry|instrument|^(check|shell|text|capture.*)$", re.I
)
_BUILDS_AGENT = re.compile(
    r"(?i)(?<!def )\b\w*(agent|bot|assistant|runner|executor|crew|team|graph|workflow|run(_?sync|_?streamed)?"
    r"|invoke|stream(_?text)?|generate_?text|kickoff|compile|options|config|limits)(?=\()"
)
_PLAIN_ARGUMENT = re.compile(r"""[(,{]\s*(?:["']?(\w+)["']?\s*[=:]\s*)?["']?([\w.]+)["']?\s*(?=[,)}])""")
_SET_ON_AGENT = re.compile(
    r"""(?im)\b\w*(?:agent|bot|assistant|runner|executor|crew|team|graph|workflow)"""
    r"""\.([\w.]+) *= *["']?([\w.]+)["']?;?$"""
)
_FROM_ENVIRONMENT = re.compile(
    r"""(?:int|float|Number|parseInt)\((?:os\.(?:getenv|environ\.get)\([^,()]+, *["']?([\d.]+)["']?\)"""
    r"""|process\.env\.\w+ *(?:\?\?|\|\|) *["']?([\d.]+)["']?)\)"""
)
_WAY_OF_LOOPING = re.compile(
    r"(?i)stop|until|mode(?!l)|strateg|behavio|limit|step|loop|single|once|first|middleware|hook|deadline"
)
_CONSTANT = re.compile(
    r"""(?im)^\W*(?:(?:export|const|let|var) )*(\w+)["']?\s*(?::\s*\w+\s*=|=|:)\s*(\d+|true|false)\W*$"""
)
# The number that bounds a loop from above, at the end of a rule.
_BOUND = re.compile(
    r"(?i)((?:(?:max|limit|turns|steps|rounds|countis)\w*\W*|<=?|range\((?:\d+,)?))([1-9]\d*)"
)


def loop_edits(
    edited: Mapping[Path, tuple[str, str]], others: Sequence[str], seen: Observed
) -> Iterator[Path]:
    """The files in which the loop changed, given their old and new text and the agent's other code.

    A rule that only moved is no edit, and neither is a limit that was only raised. A number that is
    lowered into the longest turn's range, or newly passed, may be a limit by any name. So may whatever is
    newly handed to the agent's framework, and shows in no request.
    """
    names = _limit_names([*others, *chain(*edited.values())])
    constants = _constants([*others, *(new for _, new in edited.values())])
    before, after = ({file: list(_rules(texts[n], names)) for file, texts in edited.items()} for n in (0, 1))
    was, now = Counter(chain(*before.values())), Counter(chain(*after.values()))
    gone, added = was - now, now - was
    for rule in list(added.elements()):
        if lower := next((other for other in gone.elements() if _is_raised(other, rule)), None):
            gone[lower] -= 1
            added[rule] -= 1
    for file in edited:
        has_other_rules = any(gone[rule] for rule in before[file]) or any(added[rule] for rule in after[file])
        old, new = edited[file]
        counts = chain(_lowered(old, new), _newly_passed(old, new), _handed_over(old, new, constants, seen))
        if has_other_rules or any(count <= seen.most_calls for count in counts):
            yield file


def _lowered(old: str, new: str) -> Iterator[int]:
    """The new value of each whole number that was lowered, on a line that is otherwise the same."""
    was, now = (
        {re.sub(r"\s+", "", without_sentences(line)) for line in _code(t).splitlines()} for t in (old, new)
    )
    earlier = {_COUNT.sub("#", line): line for line in was - now}
    for line in now - was:
        numbers = (map(int, _COUNT.findall(each)) for each in (earlier.get(_COUNT.sub("#", line), ""), line))
        yield from (after for before, after in zip(*numbers, strict=False) if after < before)


def _newly_passed(old: str, new: str) -> Iterator[int]:
    """The value of each new named argument that is a whole number, unless its name says what it is for."""
    was, now = (
        dict(_ARGUMENT.findall("\n".join(map(without_sentences, _code(t).splitlines())))) for t in (old, new)
    )
    return (int(now[name]) for name in now.keys() - was.keys() if not _NO_LIMIT.search(name))


def _handed_over(old: str, new: str, constants: Mapping[str, str], seen: Observed) -> Iterator[int]:
    """Each new number or switch among the arguments that build or run an agent. A switch counts as 0,
    and so does any other value that is named like a way of looping.
    """
    was, now = (Counter(_agent_arguments(text)) for text in (old, new))
    for key, value in now - was:
        if not (
            _NO_LIMIT.search(key) or _NO_SWITCH.search(key) or set(terms_of(key) or "?") <= seen.asked_terms
        ):
            value = constants.get(value.rpartition(".")[2], value)
            lower = [int(each) for name, each in was if key and name == key and each.isdigit()]
            is_a_rule = key and not value.isdigit() and _WAY_OF_LOOPING.search(f"{key} {value}")
            if value.lower() in ("true", "false") or (is_a_rule):
                yield 0
            elif _COUNT.fullmatch(value) and not any(each <= int(value) for each in lower):
                yield int(value) // 2  # A framework may count a tool call and a model call as two steps.


def _agent_arguments(text: str) -> Iterator[tuple[str, str]]:
    """Each one that is a single word, with its name if it has one, at any depth."""
    code = "\n".join(map(without_sentences, _with_defaults(_code(text)).splitlines()))
    yield from _SET_ON_AGENT.findall(code)
    for call in _BUILDS_AGENT.finditer(code):
        yield from _PLAIN_ARGUMENT.findall(_value(code, call.end()))


def _with_defaults(code: str) -> str:
    """A number from the environment is taken for its default."""
    return _FROM_ENVIRONMENT.sub(lambda match: match[1] or match[2], code)


def _constants(texts: list[str]) -> dict[str, str]:
    """The value of each name that stands for a whole number or a switch."""
    return {name: value for text in texts for name, value in _CONSTANT.findall(_with_defaults(_code(text)))}


def _rules(text: str, names: set[str]) -> Iterator[str]:
    found = [*_limits(text), *(rule for name, rule in _definitions(text) if name in names)]
    for line in _code(text).splitlines():
        words = without_sentences(line)
        if _HANDLING.search(words) or _TOOL_EDGE.search(words):
            found.append(line)
    return (re.sub(r"\s+", "", rule).replace("'", '"') for rule in found)


def _limits(text: str) -> Iterator[str]:
    code = _code(text)
    for setting in _SETTING.finditer(code):
        yield setting[0] + _value(code, setting.end())
    lines = [line for line in code.splitlines() if line.strip()]
    for number, line in enumerate(lines):
        if _LOOP.match(line):
            body = _body(line, lines[number + 1 :])
            if any(map(_ASKS_MODEL.search, body)):
                yield from (line, *filter(_COMPARISON.match, body))


def _body(heading: str, following: list[str]) -> list[str]:
    inner = list(takewhile(lambda line: indent(line) > indent(heading), following))
    return inner or [heading]


def _limit_names(texts: list[str]) -> set[str]:
    """The names that the limits are computed from, directly or through each other."""
    definitions = [definition for text in texts for definition in _definitions(text)]
    names: set[str] = set()
    rules = [rule for text in texts for rule in _limits(text)]
    while fresh := {name for rule in rules for name in re.findall(r"\w+", rule)} - names:
        names |= fresh
        rules = [rule for name, rule in definitions if name in fresh]
    return names


def _definitions(text: str) -> Iterator[tuple[str, str]]:
    """Each name that is given a number, or something that may be one."""
    code = _code(text)
    for match in _DEFINITION.finditer(code):
        value = _value(code, match.end()).strip()
        if re.match(r"[\w-]", value) and not (_CALL.search(value) or re.match(r"""\w{1,2}["']""", value)):
            yield match[1], f"{match[1]}={value}"


def _value(code: str, start: int) -> str:
    """The expression that begins there."""
    depth = 0
    for mark in re.compile(r"[][(){},;\n]").finditer(code, start):
        if depth == 0 and mark[0] not in "([{":
            return code[start : mark.start()]
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
    return code[start:]


def _code(text: str) -> str:
    return _COMMENT.sub(lambda match: match[1], text)


def _is_raised(old: str, new: str) -> bool:
    bounds = ([int(number) for _, number in _BOUND.findall(rule)] for rule in (old, new))
    is_alike = _BOUND.sub(r"\1#", old) == _BOUND.sub(r"\1#", new)
    return is_alike and all(was <= now for was, now in zip(*bounds, strict=True))
