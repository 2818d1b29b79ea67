const ARMS = ["recorded", "control", "candidate"];

const byArm = (arms, value) => Object.fromEntries(arms.map((arm) => [arm, value(arm)]));
const armScore = (row, arm, scores = row) => (arm === "recorded" && row.recording_skipped ? "skipped" : score(scores[arm]));
const alike = (values) => values.every((value) => JSON.stringify(value) === JSON.stringify(values[0]));
const columnHeads = (titles) => el("div", { class: "arms heads" }, titles.map((title) => el("span", {}, title)));

/** Each arm's text as nodes, with the differences between the candidate and `against` marked. */
function marked(texts, against) {
  const nodes = { ...texts };
  if (texts[against] && texts.candidate) {
    const mark = (tag, parts) => parts.map(([text, changed]) => (changed ? el(tag, {}, text) : text));
    const [before, after] = wordDiff(texts[against], texts.candidate);
    Object.assign(nodes, { [against]: mark("del", before), candidate: mark("ins", after) });
  }
  return nodes;
}

for (const after of document.querySelectorAll(".edit.old + .edit.new")) {
  const before = after.previousElementSibling;
  const nodes = marked({ control: before.textContent, candidate: after.textContent }, "control");
  before.replaceChildren(breakable(el("span", {}, nodes.control)));
  after.replaceChildren(breakable(el("span", {}, nodes.candidate)));
}

const faultsOf = (row, arm) => (row.failures ?? []).filter((fault) => fault.arm === arm);

function faultLines(row, arm) {
  const showsTheCall = (fault) => fault.is_miss && row.evidence?.[arm]?.tool_calls.some((call) => call.output === null);
  return faultsOf(row, arm).map((fault) => [
    isolated(el("p", { class: "fault" }, fault.cause, fault.times > 1 && ` (${fault.times} times)`)),
    fault.detail && !showsTheCall(fault) && codeWords(fault.detail),
  ]);
}

function armCard(row, arm, output) {
  const evidence = row.evidence?.[arm];
  const repeats = row.repeats?.[arm];
  const silence = evidence?.partial ? "Stopped before an answer." : "No text.";
  return el("div", { class: "arm" },
    el("header", {}, el("span", {}, arm), el("span", {}, repeats && arm in row && el("span", { class: "muted" }, "mean "), armScore(row, arm))),
    row.repeats && el("p", { class: "repeats muted" }, repeats ?? "Not repeated."),
    evidence?.turns.length > 0
      ? el("p", { class: "muted" }, row.lengths[arm])
      : evidence && (evidence.text ? words(output) : el("p", { class: "muted" }, silence)),
    faultLines(row, arm),
    arm === "recorded" && row.recording_skipped && el("p", { class: "muted" }, "Both arms scored high, so this needed no score."),
    evidence?.reasoning && el("div", { class: "judge" }, el("h4", {}, "Judge"), words(evidence.reasoning)));
}

function callBody(call, { args = call.args, result = call.output, differs = false, missed = false } = {}) {
  const name = codeWords(el("b", {}, call.name), " ", args);
  if (call.output === null) return [name, el("p", { class: missed ? "fault" : "muted" }, missed ? "no recorded result" : "no result")];
  const fold = folded((differs ? "different " : "") + (call.error ? "error" : "result"), codeWords(result));
  fold.className = differs ? "different" : "";
  fold.open = differs;
  return [name, fold];
}

/** One tool's call in each arm. `absent` says why an arm lacks it. */
function callRow(row, calls, against, absent) {
  const arms = Object.keys(calls);
  const missed = (arm) => faultsOf(row, arm).some((fault) => fault.is_miss);
  if (alike(Object.values(calls))) return el("div", { class: "call" }, callBody(calls[arms[0]], { missed: arms.some(missed) }));
  const [before, after] = [calls[against], calls.candidate];
  const [args, results] = ["args", "output"].map((part) => marked(byArm(arms, (arm) => calls[arm]?.[part]), against));
  const hasOtherResult = [before, after].every((call) => typeof call?.output === "string")
    && (before.output !== after.output || before.error !== after.error);
  return el("div", { class: "arms" }, arms.map((arm) => {
    const call = calls[arm];
    const kinds = ["call", !call && "absent", arm === "candidate" && against && !alike([before, after]) && "differs"];
    const differs = hasOtherResult && [against, "candidate"].includes(arm);
    return el("div", { class: kinds.filter(Boolean).join(" ") }, el("span", { class: "whose" }, arm),
      call ? callBody(call, { args: args[arm], result: results[arm], differs, missed: missed(arm) }) : absent(arm) && el("span", { class: "why" }, absent(arm)));
  }));
}

/** The calls of `parts`, which are the arms or one turn of each, in the rows that `aligned` gives. */
function callRows(row, parts, aligned, against) {
  return aligned.map((indexes, at) => {
    const calls = byArm(Object.keys(parts), (arm) => parts[arm]?.tool_calls[indexes[arm]]);
    const isCutShort = (arm) => {
      const whole = row.evidence[arm];
      return whole.partial && [whole, whole.turns.at(-1)].includes(parts[arm]) && !aligned.slice(at).some((later) => arm in later);
    };
    return callRow(row, calls, against, (arm) => (!parts[arm] ? "" : isCutShort(arm) ? "stopped before this" : "not called"));
  });
}

/** What each arm's user or agent said in one turn: once if all said the same, else side by side. */
function speechRow(speaker, turns, against) {
  const arms = Object.keys(turns);
  const texts = byArm(arms, (arm) => turns[arm]?.[speaker === "user" ? "user" : "text"]);
  const isSimulated = (arm) => speaker === "user" && turns[arm]?.is_simulated;
  const speech = (arm, content) => el("div", { class: `speech ${speaker}${isSimulated(arm) ? " simulated" : ""}` },
    el("h4", {}, el("span", { class: "whose" }, `${arm}: `), isSimulated(arm) ? "simulated user" : speaker), words(content));
  if (alike(arms.map((arm) => [texts[arm], isSimulated(arm)]))) return texts[arms[0]] && speech(arms[0], texts[arms[0]]);
  const nodes = marked(texts, against);
  return el("div", { class: "arms" }, arms.map((arm) => (texts[arm] ? speech(arm, nodes[arm]) : el("div", {}))));
}

/** Whole conversations. The recording shares the control's column if they are the same. */
function turnRows(row, everyArm, chosen) {
  const { evidence } = row;
  const shares = evidence.control && alike([evidence.recorded?.turns, evidence.control.turns]);
  const arms = everyArm.filter((arm) => !shares || arm !== "recorded");
  const titles = arms.map((arm) => (shares && arm === "control" ? "recorded and control" : arm));
  const against = shares && chosen ? "control" : chosen;
  const parting = evidence.parts_at ?? Infinity;
  const blocks = row.turn_calls.map((aligned, index) => {
    const turns = byArm(arms, (arm) => evidence[arm]?.turns[index]);
    const ended = arms.filter((arm) => index > 0 && evidence[arm]?.turns.length === index);
    // Once the users say different things, nearly every word would be marked.
    const from = index <= parting || turns[against]?.user === turns.candidate?.user ? against : "";
    return el("div", { class: index === parting ? "turn parting" : "turn" },
      el("h4", { class: "number" }, `Turn ${index + 1}`,
        index === parting && `: here the candidate parts from the ${row.reference === "control" ? "control" : "recording"}`,
        ended.length > 0 && el("span", { class: "muted" }, ` (${ended.join(" and ")} had ended)`)),
      speechRow("user", turns, from), callRows(row, turns, aligned, from), speechRow("agent", turns, from));
  });
  const early = evidence.parts_at > 2 ? blocks.splice(0, parting - 1) : [];
  return el("div", { class: "turns", style: `--arms:${arms.length}` },
    columnHeads(titles), early.length > 0 && folded(`Turns 1 to ${early.length}`, early), blocks);
}

/** The arms of one row side by side, with the candidate's differences from `against` marked. */
function comparison(row, against) {
  const arms = ARMS.filter((arm) => row.evidence?.[arm] || arm in row || faultsOf(row, arm).length);
  const parts = byArm(arms, (arm) => row.evidence?.[arm]);
  const texts = marked(byArm(arms, (arm) => parts[arm]?.text), row.turn_calls ? "" : against);
  const calls = callRows(row, parts, row.calls ?? [], against);
  return el("div", { class: "compared", style: `--arms:${arms.length}` },
    el("div", { class: "arms" }, arms.map((arm) => armCard(row, arm, texts[arm]))),
    row.turn_calls && turnRows(row, arms, against),
    calls.length > 0 && [el("h4", {}, "Tool calls"), calls.some((line) => line.matches(".arms")) && columnHeads(arms), calls]);
}
