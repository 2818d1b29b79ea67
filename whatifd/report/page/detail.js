function metricTable(row) {
  const fell = (scores) => scores.candidate !== null && scores.candidate < scores.control - DATA.epsilon;
  return isolated(el("table", {},
    el("tr", {}, el("th", {}, "Metric"), ARMS.map((arm) => el("th", { class: "r" }, arm))),
    Object.entries(row.metrics).map(([name, scores]) => el("tr", {}, el("td", {}, name), ARMS.map((arm) =>
      el("td", { class: arm === "candidate" && fell(scores) ? "r fault" : "r" }, armScore(row, arm, scores)))))));
}

/** All that the report holds on one trace. */
function detail(row) {
  const { evidence } = row;
  const choices = evidence?.candidate ? ["control", "recorded"].filter((arm) => evidence[arm]) : [];
  const against = el("select", {}, choices.map((arm) => el("option", {}, arm)), el("option", { value: "" }, "nothing"));
  if (choices.includes(row.reference)) against.value = row.reference;
  const compared = el("div", {}, comparison(row, against.value));
  against.addEventListener("change", () => compared.replaceChildren(comparison(row, against.value)));
  const metadata = Object.entries(evidence?.metadata ?? {});
  const earlier = (title, said) => said?.length > 0 && folded(`${title} (${said.length})`, messages(said));
  return el("div", { class: "detail" },
    earlier("Earlier messages", evidence?.history),
    evidence && !row.turn_calls && el("div", { class: "speech user" }, el("h4", {}, "Input"), words(evidence.input)),
    earlier("Earlier steps of this turn", evidence?.steps),
    compared,
    row.metrics && metricTable(row),
    metadata.length > 0 && folded("Metadata", entries(metadata)),
    el("div", { class: "controls" },
      choices.length > 0 && el("label", { class: "muted" }, "Mark the candidate's differences from ", against),
      isolated(el("span", { class: "chips" }, row.slices.map((name) => el("a", { href: addressOf({ slice: name }) }, name)))),
      /^https?:\/\//.test(row.url) && el("a", { href: row.url, target: "_blank", rel: "noreferrer" }, "Open in the tracer")));
}
