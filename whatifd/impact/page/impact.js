const PAGE_SIZE = 50;
const levels = [...document.querySelectorAll(".segments button")];
const searchable = DATA.map((row) =>
  [row.trace_id, row.eval_state, ...row.reasons, row.excerpt ?? ""].join("\n").toLowerCase());
let level = "all";
let shown = PAGE_SIZE;

function impactRow({ trace_id, severity, eval_state, turns, reasons, excerpt, url }) {
  const name = el("b", {}, el("bdi", {}, trace_id));
  const where = turns.length > 0 && `${turns.length > 1 ? "turns" : "turn"} ${turns.join(", ")}`;
  return el("li", {}, el("span", { class: `pill ${severity}` }, severity),
    el("div", {},
      /^https?:\/\//.test(url) ? el("a", { href: url, target: "_blank", rel: "noreferrer" }, name) : name,
      el("span", { class: "muted" }, [eval_state, where].filter(Boolean).join(", ")),
      reasons.map((reason) => words(reason)),
      excerpt && el("div", { class: "asked" }, words(excerpt))));
}

function drawRows(limit = shown) {
  const terms = $("#search").value.toLowerCase().split(/\s+/);
  const found = DATA.filter((_, i) => terms.every((term) => searchable[i].includes(term)));
  const at = (wanted) => found.filter((row) => wanted === "all" || row.severity === wanted);
  for (const button of levels) {
    button.setAttribute("aria-pressed", button.value === level);
    button.lastChild.textContent = at(button.value).length.toLocaleString("en");
  }
  const rows = at(level);
  const list = document.createDocumentFragment();
  for (const row of rows.slice(0, limit)) list.append(impactRow(row));
  $("#rows").replaceChildren(list);
  $("#more").hidden = rows.length <= limit;
  $("#found").textContent = `${rows.length.toLocaleString("en")} of ${DATA.length.toLocaleString("en")}`;
}

function narrow() {
  shown = PAGE_SIZE;
  const address = new URLSearchParams({ q: $("#search").value, severity: level });
  history.replaceState(null, "", `#${address}`);
  drawRows();
}

function followAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  if (address.has("q")) $("#search").value = address.get("q");
  level = levels.find((button) => button.value === address.get("severity"))?.value ?? level;
  drawRows();
}

for (const button of levels) button.addEventListener("click", () => ((level = button.value), narrow()));
$("#search").addEventListener("input", narrow);
$("#more").addEventListener("click", () => ((shown *= 4), drawRows()));
addEventListener("keydown", (event) => {
  if (event.target === $("#search")) event.key === "Enter" && event.target.blur();
  else if (event.key === "/") event.preventDefault(), $("#search").focus();
});
addEventListener("hashchange", followAddress);
addEventListener("beforeprint", () => drawRows(Infinity));
addEventListener("afterprint", () => drawRows());
followAddress();
