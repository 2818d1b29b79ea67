const PAGE_ROWS = 25;
// More would stall the tab. A linked row that lies further down is moved to the top.
const MOST_ROWS = { linked: 500, printed: 2000 };
const RESULTS = { "": "All", worse: "Worse", error: "Errors", better: "Better", unchanged: "Unchanged", missing: "No score" };
const view = { rows, open: new Set(), current: -1 };

const lines = () => document.querySelectorAll("#table .trace");

function traceLine(row) {
  const { delta, movement, ...scores } = scoresOf(row);
  const preview = row.evidence?.input.slice(0, 200) ?? row.failures?.[0].cause;
  const opener = el("button", { type: "button", class: "opener", "aria-expanded": false },
    isolated(el("code", {}, row.name)), preview && el("bdi", { class: "muted" }, preview));
  const figure = delta == null ? (row.screened ? "no control" : "no score") : (delta > 0 ? "+" : "") + delta.toFixed(2);
  const line = el("tr", { class: "trace" },
    el("td", {}, opener),
    el("td", { class: "wide muted cohort-name" }, row.cohort),
    ARMS.map((arm) => el("td", { class: "r wide" }, armScore(row, arm, scores))),
    el("td", { class: "r" }, el("span", { class: `pill ${movement}` }, movement === "error" ? "error" : figure)));
  line.addEventListener("click", () => {
    opener.focus({ preventScroll: true });
    toggle(line, row);
    remember();
  });
  opener.addEventListener("focus", () => (view.current = view.rows.indexOf(row)));
  return line;
}

function toggle(line, row) {
  const wasOpen = view.open.delete(row);
  line.querySelector(".opener").setAttribute("aria-expanded", !wasOpen);
  if (wasOpen) return line.nextSibling.remove();
  view.open.add(row);
  const content = el("tr", { class: "opened" }, el("td", { colspan: line.cells.length }, detail(row)));
  content.addEventListener("pointerdown", () => (view.current = view.rows.indexOf(row)));
  line.after(content);
}

/** Draw rows until there are `count`. */
function showRows(count) {
  $("#table tbody").append(...view.rows.slice(lines().length, Math.max(count, 0)).map(traceLine));
  const [shown, total] = [lines().length, view.rows.length];
  $("#more").hidden = shown === total;
  $("#shown").textContent = total ? (shown < total ? `${shown.toLocaleString("en")} of ` : "") + counted(total, DATA.unit) : "None match";
}

function showControls(matching) {
  const counts = { "": matching.length };
  for (const row of matching) {
    const { movement } = scoresOf(row);
    counts[movement] = (counts[movement] ?? 0) + 1;
  }
  for (const button of $("#movements").children) {
    const count = counts[button.value] ?? 0;
    button.lastChild.textContent = count.toLocaleString("en");
    button.hidden = !count && !["", "worse", state.result].includes(button.value);
    button.setAttribute("aria-pressed", button.value === state.result);
  }
  for (const select of document.querySelectorAll("#filters select")) {
    const value = state[select.name];
    if (![...select.options].some((option) => option.value === value)) select.append(new Option(value, value));
    select.value = value;
    select.hidden = select.length < 2;
    select.classList.toggle("chosen", Boolean(value));
  }
  if ($("#search").value !== state.q) $("#search").value = state.q;
  const filtered = ["q", "result", ...Object.keys(FILTERS)].filter((key) => state[key]);
  $("#clear").hidden = !filtered.length;
  $("#filtered").replaceChildren(isolated(el("span", {}, filtered.map((key) => `${key === "q" ? "search" : key}: ${state[key]}`).join(", "))));
  $("#scored-on").hidden = !state.metric;
  $("#scored-on bdi").textContent = state.metric;
  $("#scored-on span").hidden = state.metric !== DATA.gate;
  $("[aria-sort]")?.removeAttribute("aria-sort");
  const heading = [...document.querySelectorAll("[data-key]")].find((button) => button.dataset.key === state.sort.replace("-", ""));
  heading?.parentNode.setAttribute("aria-sort", state.sort.startsWith("-") ? "descending" : "ascending");
}

/** Draw the table anew, with those rows open. */
function refresh(open = []) {
  const matching = matchingRows();
  const chosen = matching.filter((row) => !state.result || scoresOf(row).movement === state.result);
  const far = open.filter((row) => !chosen.slice(0, MOST_ROWS.linked).includes(row));
  Object.assign(view, { rows: [...far, ...chosen.filter((row) => !far.includes(row))], open: new Set(), current: -1 });
  $("#table tbody").replaceChildren();
  showControls(matching);
  const places = open.map((row) => view.rows.indexOf(row));
  showRows(Math.max(PAGE_ROWS, ...places.map((place) => place + 5)));
  for (const place of places) toggle(lines()[place], view.rows[place]);
}

function change(values) {
  Object.assign(state, values);
  refresh();
  remember();
}

function setAddress(method, address) {
  try {
    history[method](null, "", address);
  } catch {
    // A notebook's frame has no address, and browsers limit how often one may change.
  }
}

function remember() {
  const values = Object.entries(state).filter(([key, value]) => value !== DEFAULTS[key]);
  setAddress("replaceState", addressOf([...values, ...[...view.open].map((row) => ["trace", row.name])]));
}

/** Show what an address holds. */
function restore(address) {
  const values = new URLSearchParams(address.slice(1));
  for (const key of Object.keys(DEFAULTS)) state[key] = values.get(key) ?? DEFAULTS[key];
  const named = (name) => rows.find((row) => row.name === name) ?? rows.find((row) => row.trace_id === name);
  refresh([...new Set(values.getAll("trace").map(named).filter(Boolean))]);
  const opener = $('.opener[aria-expanded="true"]');
  if (address.includes("=")) (opener?.closest("tr") ?? $("#traces")).scrollIntoView();
  opener?.focus({ preventScroll: true });
}

function focusRow(place) {
  if (place >= lines().length) showRows(place + PAGE_ROWS);
  lines()[place]?.querySelector(".opener").focus();
}

function onKey(event) {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const step = { j: 1, k: -1, ...(target.matches(".opener") && { ArrowDown: 1, ArrowUp: -1 }) }[key];
  if (target.id === "search" && key === "Enter") target.blur(), focusRow(0);
  else if (target.matches("input, select")) return;
  else if (key === "/") $("#search").select(), $("#search").focus();
  else if (step) focusRow(view.current + step);
  else return;
  event.preventDefault();
}

function onPrint() {
  const shown = lines().length;
  showRows(MOST_ROWS.printed);
  addEventListener("afterprint", () => {
    for (const line of [...lines()].slice(shown)) line.remove();
    showRows(shown);
  }, { once: true });
}

function startTable() {
  for (const [result, label] of Object.entries(RESULTS)) {
    const button = el("button", { type: "button", value: result }, `${label} `, el("span", { class: "muted" }));
    button.addEventListener("click", () => change({ result }));
    $("#movements").append(button);
  }
  for (const [name, values] of Object.entries(choices())) {
    const select = $(`#filters [name=${name}]`);
    for (const value of values) select.append(new Option(value.slice(0, 200), value));
    select.addEventListener("change", () => change({ [name]: select.value }));
  }
  for (const button of document.querySelectorAll("[data-key]")) {
    const { key } = button.dataset;
    button.addEventListener("click", () => change({ sort: state.sort === key ? `-${key}` : key }));
  }
  $("#search").addEventListener("input", (event) => change({ q: event.target.value }));
  $("#clear").addEventListener("click", () => change({ ...DEFAULTS, metric: state.metric, sort: state.sort }));
  $("#more").addEventListener("click", () => {
    const shown = lines().length;
    showRows(shown + 4 * PAGE_ROWS);
    focusRow(shown);
  });
  document.addEventListener("click", (event) => {
    const address = event.target.closest('a[href^="#"][href*="="]')?.getAttribute("href");
    if (!address || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    setAddress("pushState", address);
    restore(address);
  });
  document.addEventListener("keydown", onKey);
  addEventListener("hashchange", () => restore(location.hash));
  addEventListener("beforeprint", onPrint);
  linkNames($("main"));
  restore(location.hash);
}

if (rows.length) startTable();
