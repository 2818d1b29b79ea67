const ARMS = ["recorded", "control", "candidate"];

/** An element. Strings among the children become text nodes, so trace content is never parsed as HTML. */
function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}

const score = (value) => value?.toFixed(2) ?? "-";
const words = (...content) => el("div", { class: "words" }, ...content);
const folded = (title, ...content) => el("details", {}, el("summary", {}, title), ...content);
const entries = (pairs) => el("dl", {}, pairs.map(([term, text]) => [el("dt", {}, term), el("dd", {}, words(text))]));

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

function metricTable(metrics) {
  return el("table", {},
    el("tr", {}, el("th", {}, "Metric"), ARMS.map((arm) => el("th", { class: "r" }, arm))),
    Object.entries(metrics).map(([name, scores]) =>
      el("tr", {}, el("td", {}, name), ARMS.map((arm) => el("td", { class: "r" }, score(scores[arm]))))));
}

/** All that the report holds on one trace. */
function detail(row) {
  const { evidence } = row;
  const choices = evidence?.candidate ? ["control", "recorded"].filter((arm) => evidence[arm]) : [];
  const against = el("select", {}, choices.map((arm) => el("option", {}, arm)), el("option", { value: "" }, "nothing"));
  const compared = el("div", {}, comparison(row, against.value));
  against.addEventListener("change", () => compared.replaceChildren(comparison(row, against.value)));
  const metadata = Object.entries(evidence?.metadata ?? {});
  return el("div", { class: "detail" },
    evidence?.history.length > 0 && folded(`Earlier messages (${evidence.history.length})`, entries(evidence.history)),
    evidence && el("div", {}, el("h4", {}, "Input"), words(evidence.input)),
    compared,
    row.metrics && metricTable(row.metrics),
    metadata.length > 0 && folded("Metadata", entries(metadata)),
    el("div", { class: "controls" },
      choices.length > 0 && el("label", { class: "muted" }, "Mark the candidate's differences from ", against),
      /^https?:\/\//.test(row.url) && el("a", { href: row.url, target: "_blank", rel: "noreferrer" }, "Open in the tracer"),
      el("span", { class: "muted" }, "Trace ", el("code", {}, row.name))));
}
