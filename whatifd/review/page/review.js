const buttons = [...document.querySelectorAll("#keys button")];
let state = DATA;
let busy = false;
let finished = false;

function blindCall({ name, args, output, error }) {
  const result = output !== null && folded(error ? "error" : "result", codeWords(output));
  return el("div", { class: "call" }, codeWords(el("b", {}, name), " ", args), result);
}

/** What the agent did in one turn. Both sides are drawn alike, with no mark of which is the change. */
function blindTurn({ user, tool_calls: calls = [], text }) {
  return [
    user !== undefined && [el("h4", {}, "User"), words(user), el("h4", {}, "Agent")],
    calls.map(blindCall),
    text ? words(text) : el("p", { class: "muted" }, "No text."),
  ].flat();
}

function drawPair({ input, history, steps, outputs }) {
  const earlier = history.length > 0 && folded(`Earlier messages (${history.length})`, messages(history));
  const [role, said] = history.at(-1) ?? [];
  const texts = wordDiff(...outputs.map(({ text }) => text)).map((runs) =>
    runs.map(([text, differs]) => (differs ? el("mark", {}, text) : text)));
  const asked = words(input);
  asked.classList.add("asked");
  const sides = outputs.map((output, i) => el("section", { class: "card side" },
    el("header", {}, el("h2", {}, "AB"[i])), (output.turns ?? [{ ...output, text: output.text && texts[i] }]).map(blindTurn)));
  return [
    el("section", { class: "card" }, earlier,
      role === "assistant" && el("div", { class: "before" }, el("h4", {}, "The agent had said"), words(said)),
      el("h4", {}, "The user asked"), asked,
      steps.length > 0 && [el("h4", {}, "Steps so far"), messages(steps)]),
    el("div", { class: "arms" }, sides),
  ];
}

function draw() {
  const pair = !finished && state.pair;
  if ($("#pair").dataset.key !== pair?.key) {
    const wasOpen = $("#pair > .card > details")?.open;
    $("#pair").replaceChildren(...(pair ? drawPair(pair) : []));
    $("#pair").dataset.key = pair?.key ?? "";
    if (wasOpen) $("#pair > .card > details")?.setAttribute("open", "");
    scrollTo(0, 0);
  }
  Object.assign($("#progress"), { max: state.total, value: state.done });
  $("#count").textContent = `${state.done} of ${state.total}`;
  $("#pair").hidden = !pair;
  $("#end").hidden = Boolean(pair);
  $("#end h2").textContent = finished ? "Finished" : "That was the last pair";
  $("#end p").textContent = `Your answers are saved. ${
    finished ? "The result is in your terminal, and in whatifd view." : "Finish, to see the result in your terminal."}`;
  for (const button of buttons) {
    button.disabled = finished || !({ undo: state.may_undo, finish: true }[button.dataset.action] ?? pair);
  }
}

function tell(note, failed) {
  $("#note").textContent = note;
  $("#note").classList.toggle("failed", failed);
}

async function send({ action, choice }) {
  if (busy) return;
  busy = true;
  try {
    const response = await fetch(action, { method: "POST", body: JSON.stringify({ pair: state.pair?.key, choice }) });
    state = await response.json();
    finished = action === "finish";
    draw();
    tell(state.note, !response.ok);
  } catch {
    tell("Not saved: whatifd review has stopped. Run it again to go on; your earlier answers are kept.", true);
  } finally {
    busy = false;
  }
}

for (const button of buttons) {
  button.addEventListener("click", (event) => {
    if (event.detail) button.blur(); // Or the space bar, pressed to scroll, would give that answer again.
    if (event.detail < 2) send(button.dataset);
  });
}
addEventListener("keydown", (event) => {
  // A key that is held down must not answer for pairs that nobody has read.
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
  const button = buttons.find(({ dataset }) => dataset.keys.split(" ").includes(key));
  if (key === "h") $("#pair > .card > details")?.toggleAttribute("open");
  if (button && !button.disabled) event.preventDefault(), send(button.dataset);
});
draw();
