// What the table shows. The address holds each value that is not its default.
const DEFAULTS = { q: "", result: "", cohort: "", tag: "", tool: "", slice: "", probe: "", metric: DATA.gate, sort: "delta" };
const state = { ...DEFAULTS };
const rows = RECORDS;
const probed = new Map(DATA.probes.map(([name, ids]) => [name, new Set(ids)]));
const collator = new Intl.Collator("en", { numeric: true });

const addressOf = (values) => `#${new URLSearchParams(values)}`;
const strings = (value) => (typeof value === "string" ? value : Object.values(value ?? {}).map(strings).join("\n"));
const searchable = (row) => (row.text ??= strings([row.name, row.cohort, row.slices, row.evidence, row.failures]).toLowerCase());
const sliced = (row, kind) => row.slices.filter((name) => name.startsWith(kind)).map((name) => name.slice(kind.length));

/** The tools that the recording or any arm called, or that a replay missed. */
function toolsOf(row) {
  return (row.tools ??= [
    ...sliced(row, "tool:"),
    ...ARMS.flatMap((arm) => row.evidence?.[arm]?.tool_calls.map((call) => call.name) ?? []),
    ...(row.failures ?? []).filter((fault) => fault.is_miss).map((fault) => fault.summary),
  ]);
}

const FILTERS = {
  cohort: (row, name) => row.cohort === name,
  tag: (row, name) => row.slices.includes(`tag:${name}`),
  tool: (row, name) => toolsOf(row).includes(name),
  slice: (row, name) => row.slices.includes(name),
  probe: (row, name) => probed.get(name)?.has(row.trace_id),
};

/** The values that each filter offers. */
function choices() {
  const sorted = (names) => [...new Set(names)].sort(collator.compare);
  const slices = [...new Set(rows.flatMap((row) => row.slices))];
  const cohorts = sorted(rows.map((row) => row.cohort));
  return {
    cohort: cohorts.length > 1 ? cohorts : [],
    tag: sorted(sliced({ slices }, "tag:")),
    tool: sorted(rows.flatMap(toolsOf)),
    slice: sorted(slices.filter((name) => !/^(tag|tool):/.test(name))),
    probe: [...probed.keys()],
    metric: sorted(rows.flatMap((row) => Object.keys(row.metrics ?? {}))),
  };
}

/** A row's scores on the chosen metric, or else on the suite. */
function scoresOf(row) {
  if (!state.metric) return row;
  const { recorded, control, candidate } = row.metrics?.[state.metric] ?? {};
  const delta = control == null || candidate == null ? null : candidate - control;
  const moved = Math.abs(delta) <= DATA.epsilon + 1e-9 ? "unchanged" : delta < 0 ? "worse" : "better";
  const movement = row.movement === "error" ? "error" : delta === null && !row.screened ? "missing" : moved;
  // Here a fall that was seen comes before a score that is missing.
  return { recorded, control, candidate, delta, movement, loss: delta ?? (row.screened ? 0 : -1e-6) };
}

let order = {};

/** Every row, sorted. Those with no value come last. */
function sortedRows() {
  const { sort, metric } = state;
  if (order.sort === sort && order.metric === metric) return order.rows;
  const [key, direction] = sort.startsWith("-") ? [sort.slice(1), -1] : [sort, 1];
  const valueOf = (row) => (["name", "cohort"].includes(key) ? row[key] : scoresOf(row)[key === "delta" ? "loss" : key]);
  const compare = ([a], [b]) => (a == null || b == null ? (a == null) - (b == null) : direction * (typeof a === "string" ? collator.compare(a, b) : a - b));
  order = { sort, metric, rows: rows.map((row) => [valueOf(row), row]).sort(compare).map(([, row]) => row) };
  return order.rows;
}

/** The rows that pass the search and every filter but `result`. */
function matchingRows() {
  const terms = state.q.toLowerCase().split(/\s+/).filter(Boolean);
  const filters = Object.entries(FILTERS).filter(([key]) => state[key]);
  return sortedRows().filter((row) =>
    filters.every(([key, passes]) => passes(row, state[key])) && terms.every((term) => searchable(row).includes(term)));
}
