const PAGE_ROWS = 25;
const rows = DATA.map((row, rank) => Object.assign(row, { rank }));
const view = { movement: "", key: "rank", direction: 1, matching: rows, shown: 0 };
const collator = new Intl.Collator("en", { numeric: true });

const strings = (value) => (typeof value === "string" ? value : Object.values(value ?? {}).map(strings).join("\n"));
const searchable = (row) => (row.text ??= strings([row.name, row.cohort, row.evidence, row.failures]).toLowerCase());

function traceRow(row) {
  const preview = row.evidence?.input.slice(0, 200) ?? row.failures?.[0][1];
  const opener = el("button", { type: "button", class: "opener", "aria-expanded": false },
    el("code", {}, row.name), preview && el("span", { class: "muted" }, preview));
  const delta = row.delta === undefined ? (row.screened ? "no control" : "missing") : (row.delta > 0 ? "+" : "") + row.delta.toFixed(2);
  const line = el("tr", { class: "trace" },
    el("td", {}, opener),
    el("td", { class: "wide muted" }, row.cohort),
    ARMS.map((arm) => el("td", { class: arm === "recorded" ? "r wide" : "r" }, score(row[arm]))),
    el("td", { class: "r" }, el("span", { class: `pill ${row.movement}` }, delta)));
  line.addEventListener("click", () => {
    const open = opener.getAttribute("aria-expanded") === "true";
    opener.setAttribute("aria-expanded", !open);
    const colspan = [...line.cells].filter((cell) => cell.offsetParent).length;
    if (open) line.nextSibling.remove();
    else line.after(el("tr", {}, el("td", { colspan }, detail(row))));
  });
  return line;
}

function showMore(count) {
  const lines = view.matching.slice(view.shown, view.shown + count).map(traceRow);
  $("#table tbody").append(...lines);
  view.shown += lines.length;
  $("#more").hidden = view.shown === view.matching.length;
  const total = view.matching.length.toLocaleString("en");
  $("#shown").textContent = view.shown ? `${view.shown.toLocaleString("en")} of ${total}` : "None match";
  return lines;
}

function compare(first, second) {
  const [a, b] = [first[view.key], second[view.key]];
  if (a === undefined || b === undefined) return (a === undefined) - (b === undefined);
  return view.direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
}

function refresh() {
  const terms = $("#search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const cohort = $("#cohort").value;
  view.matching = rows
    .filter((row) => [row.movement, ""].includes(view.movement) && [row.cohort, ""].includes(cohort))
    .filter((row) => terms.every((term) => searchable(row).includes(term)))
    .sort(compare);
  view.shown = 0;
  $("#table tbody").replaceChildren();
  showMore(PAGE_ROWS);
  for (const button of $("#movements").children) button.setAttribute("aria-pressed", button.value === view.movement);
  $("[aria-sort]")?.removeAttribute("aria-sort");
  $(`[data-key=${view.key}]`).parentNode.setAttribute("aria-sort", view.direction > 0 ? "ascending" : "descending");
}

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
  const step = { ArrowDown: 1, j: 1, ArrowUp: -1, k: -1 }[event.key];
  const openers = [...document.querySelectorAll(".opener")];
  const from = openers.indexOf(event.target);
  const target = event.key === "/" ? $("#search") : step && (from >= 0 || event.key === "j") && openers[from + step];
  if (target) event.preventDefault(), target.focus();
}

function startTable() {
  for (const movement of ["", "worse", "better", "unchanged", "missing"]) {
    const count = rows.filter((row) => !movement || row.movement === movement).length;
    const label = [`${movement || "all"} `, el("span", { class: "muted" }, count.toLocaleString("en"))];
    const button = el("button", { type: "button", value: movement }, label);
    button.addEventListener("click", () => ((view.movement = movement), refresh()));
    if (count) $("#movements").append(button);
  }
  for (const button of document.querySelectorAll("[data-key]")) {
    button.addEventListener("click", () => {
      view.direction = view.key === button.dataset.key ? -view.direction : 1;
      view.key = button.dataset.key;
      refresh();
    });
  }
  $("#search").addEventListener("input", refresh);
  $("#cohort").addEventListener("change", refresh);
  $("#more").addEventListener("click", () => showMore(4 * PAGE_ROWS)[0].querySelector("button").focus());
  document.addEventListener("keydown", onKey);
  refresh();
}

if (rows.length) startTable();
