"""A runner of whole conversations, made of a runner of turns."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from whatifd.base.faults import Fault
from whatifd.base.hashing import digest
from whatifd.base.usage import Served, Usage
from whatifd.contract import ReplayConfig, ReplayOutput, Turn
from whatifd.models.call import Request
from whatifd.replay.case import Case, Replay, SoFar
from whatifd.replay.cases import has_files, system_texts
from whatifd.replay.conversations.history import own_turn, same_calls
from whatifd.replay.conversations.user import Said, SimulatedUser, user_function
from whatifd.replay.forced import ends_in_words
from whatifd.replay.runners.runner import Runner, Services
from whatifd.replay.transcript import same_words, text_asked, turn_of, whole_output

TURN_LIMIT = "turn_limit"


class ConversationRunner:
    """Each turn is one replay by `inner`, which is given the agent's own history."""

    def __init__(self, inner: Runner, services: Services) -> None:
        self.variant, self._inner, self._services = inner.variant, inner, services

    def job(self, case: Case) -> Request | ReplayConfig:
        """Only for comparing and hashing: the first turn's, and those of turns set up otherwise."""
        first, *later = map(self._inner.job, _distinct(case))
        if isinstance(first, Request):
            return replace(first, messages=[*first.messages, {"later_turns": later}])
        return replace(first, overrides={**first.overrides, "later_turns": later})

    def surroundings(self, case: Case) -> object:
        turns = [(turn.input.metadata, turn.trace.model_requests, turn.recorded) for turn in case.turns]
        inner = list(map(self._inner.surroundings, _distinct(case)))
        return inner, turns, case.trace.conversation, case.simulates_from, self._limit(case)

    def editable_prompts(self, case: Case) -> list[str]:
        return [text for turn in _distinct(case) for text in self._inner.editable_prompts(turn)]

    def takes(self, case: Case, override: str) -> bool:
        return any(self._inner.takes(turn, override) for turn in _distinct(case))

    def unsent(self, case: Case) -> list[str]:
        return _union(map(self._inner.unsent, _distinct(case)))

    def expected_use(self, case: Case) -> list[tuple[str, Usage]]:
        own = [use for turn in case.turns for use in self._inner.expected_use(turn)]
        return [*own, *SimulatedUser(case, self._services).expected_use()]

    async def start(self) -> None:
        if self._services.target.has_user_function:
            user_function(self._services)
        await self._inner.start()

    async def replay(self, case: Case) -> Replay:
        user, recorded = SimulatedUser(case, self._services), case.turns
        turn, so_far = recorded[0], SoFar(case.recorded_calls)
        turns, replays = list[Turn](), list[Replay]()
        simulated_from: int | None = None
        said: Said | Fault = Said(None)
        key = self._key(case)
        while True:
            replay = await self._replay_turn(
                replace(turn, so_far=so_far, repeat=case.repeat, matches_loosely=case.matches_loosely),
                key and digest(key, turns, text_asked(turn)),
            )
            replays.append(replay)
            turns.append(done := turn_of(turn, replay.output or ReplayOutput(tool_spans=replay.calls_made)))
            if (fault := replay.fault) or (isinstance(said, Said) and said.is_last):
                break
            number = len(turns)
            is_alike = number <= len(recorded) and _says_the_same(done, recorded, number - 1)
            if simulated_from is None and (not is_alike or number == case.simulates_from):
                simulated_from = number
            following = text_asked(recorded[number]) if number < len(recorded) else None
            said = Said(following) if simulated_from is None else await user.reply(turns)
            if isinstance(said, Fault):
                fault = said
                break
            if said.text is None:
                break
            if number >= self._limit(case):
                summary = "the user had not finished after target.max_turns"
                fault = Fault(kind="error", code=TURN_LIMIT, summary=summary, detail=f"{number} turns")
                break
            is_as_recorded = (
                so_far.is_as_recorded
                and is_alike
                and same_calls(done, turn)
                and same_words(said.text, following or "")
            )
            turn = recorded[number] if is_as_recorded else own_turn(recorded, number, turn, done, said.text)
            so_far = SoFar(case.recorded_calls, replay.calls_so_far, is_as_recorded)
        whole = _joined(replays, turns)
        return replace(whole, fault=fault, simulated_from=simulated_from, user_usage=user.usage)

    def _key(self, case: Case) -> str | None:
        """Of this one replay. A user's agent needs none, since the relay stores each of its calls."""
        target, timeouts = self._services.target, self._services.timeouts
        if target.runs_users_code:
            return None
        place = case.trace.trace_id, self.variant.draws, case.repeat, case.matches_loosely
        settings = target.model_dump(include={"tools"}), timeouts.replay_seconds
        return digest("turn", place, settings, self.job(case), self.surroundings(case))

    async def _replay_turn(self, turn: Case, key: str | None) -> Replay:
        """Each is stored as it ends, so that a conversation which is cut short goes on where it was."""
        calls = self._services.calls
        if key and (found := calls.find_turn(key)):
            return found
        replay = await self._inner.replay(turn)
        if key and not replay.fault:
            calls.keep_turn(key, replay)
        return replay

    def _limit(self, case: Case) -> int:
        return max(self._services.target.max_turns or 2 * len(case.turns) + 4, len(case.turns))


def _says_the_same(done: Turn, recorded: Sequence[Case], index: int) -> bool:
    """A recording may stop before its last answer, and then has only the calls to go by."""
    turn = recorded[index]
    if turn.recorded is None or same_words(done.text, turn.recorded.text):
        return True
    return index == len(recorded) - 1 and not ends_in_words(turn) and same_calls(done, turn)


def _distinct(case: Case) -> list[Case]:
    """The first turn with each prompt, model, settings and tools, and each turn with an attachment."""
    found: list[tuple[object, Case]] = []
    for turn in case.turns:
        traces = (step.trace for step in (turn, *turn.later_steps))
        sent = [(t.model, t.model_parameters, t.tools, t.provider_tools) for t in traces]
        setup = system_texts(turn), sent, turn.input.metadata
        if has_files(turn) or all(setup != known for known, _ in found):
            found.append((setup, turn))
    return [turn for _, turn in found]


def _joined(replays: Sequence[Replay], turns: Sequence[Turn]) -> Replay:
    """What any turn showed of the agent, the conversation showed."""
    tool_use = defaultdict[str, Counter[Served]](Counter)
    for replay in replays:
        for tool, counts in replay.tool_use.items():
            tool_use[tool].update(counts)
    usages = [replay.usage for replay in replays if replay.usage]
    keys = [replay.keys_read for replay in replays if replay.keys_read is not None]
    code = [replay.code_ran for replay in replays if replay.code_ran is not None]
    runs = {replay.calls_from for replay in replays if replay.requests}
    metadata = {k: v for replay in replays if replay.output for k, v in replay.output.metadata.items()}
    return Replay(
        output=whole_output(turns, metadata),
        seconds=sum(replay.seconds for replay in replays),
        usage=sum(usages, Usage()) if usages else None,
        tool_use={tool: dict(counts) for tool, counts in tool_use.items()},
        keys_read=_union(keys) if keys else None,
        code_ran=_union(code) if code else None,
        requests=[request for replay in replays for request in replay.requests],
        relayed_tools=_union(replay.relayed_tools for replay in replays),
        own_values=next((replay.own_values for replay in replays if replay.own_values), {}),
        calls_from=runs.pop() if len(runs) == 1 else None,
    )


def _union(lists: Iterable[Iterable[str]]) -> list[str]:
    return sorted(set[str]().union(*lists))
