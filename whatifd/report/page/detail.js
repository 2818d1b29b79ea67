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
