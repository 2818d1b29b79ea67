const ARMS = ["recorded", "control", "candidate"];

/** Each arm's text as nodes, with the differences between the candidate and `against` marked. */
function marked(texts, against) {
  const nodes = { ...texts };
  if (texts[against] !== undefined && texts.candidate !== undefined) {
    const mark = (tag, parts) => parts.map(([text, changed]) => (changed ? el(tag, {}, text) : text));
    const [before, after] = wordDiff(texts[against], texts.candidate);
    Object.assign(nodes, { [against]: mark("del", before), candidate: mark("ins", after) });
  }
  return nodes;
}

function armCard(row, arm, output) {
  const evidence = row.evidence?.[arm];
  const faults = (row.failures ?? []).filter(([name]) => name === arm);
  return el("div", { class: "arm" },
    el("header", {}, el("span", {}, arm), score(row[arm])),
    evidence && (evidence.text ? words(output) : el("p", { class: "muted" }, "No text.")),
    faults.map(([, cause, detail]) => [el("p", { class: "fault" }, cause), detail && el("pre", { class: "words" }, detail)]),
    evidence?.reasoning && el("div", { class: "judge" }, el("h4", {}, "Judge"), words(evidence.reasoning)));
}

function callBody(call, args) {
  const result = call.output === null ? el("p", { class: "muted" }, "no result") : folded(call.error ? "error" : "result", words(call.output));
  return [words(el("b", {}, call.name), " ", args), result];
}

function callRow(row, arms, indexes, against) {
  const calls = Object.fromEntries(Object.entries(indexes).map(([arm, i]) => [arm, row.evidence[arm].tool_calls[i]]));
  const [first] = Object.values(calls);
  if (arms.every((arm) => JSON.stringify(calls[arm]) === JSON.stringify(first))) {
    return el("div", { class: "call" }, callBody(first, first.args));
  }
  const args = marked(Object.fromEntries(Object.entries(calls).map(([arm, call]) => [arm, call.args])), against);
  const differs = against && calls[against]?.args !== calls.candidate?.args;
  return el("div", { class: "arms" }, arms.map((arm) => {
    const kind = `call ${calls[arm] ? "" : "absent"} ${differs && arm === "candidate" ? "differs" : ""}`;
    const absent = row.evidence[arm] ? "not called" : "no output";
    return el("div", { class: kind }, el("span", { class: "whose" }, arm), calls[arm] ? callBody(calls[arm], args[arm]) : absent);
  }));
}

function comparison(row, against) {
  const arms = ARMS.filter((arm) => row.evidence?.[arm] || arm in row || row.failures?.some(([name]) => name === arm));
  const texts = marked(Object.fromEntries(arms.map((arm) => [arm, row.evidence?.[arm]?.text])), against);
  return el("div", { class: "detail", style: `--arms:${arms.length};padding:0` },
    el("div", { class: "arms" }, arms.map((arm) => armCard(row, arm, texts[arm]))),
    row.calls?.length > 0 && [el("h4", {}, "Tool calls"), row.calls.map((indexes) => callRow(row, arms, indexes, against))]);
}
