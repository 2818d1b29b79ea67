const $ = (selector) => document.querySelector(selector);
const [DATA, ...RECORDS] = JSON.parse($("#data").textContent);

// Browsers shape an unbroken run again for each line that it fills, which can take minutes.
const LONG_RUN = /(\S{100})(?=\S{100})/u;
const RTL = String.raw`\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}`;
// Right-to-left words in a row, or one mark that changes the direction.
const RTL_RUN = new RegExp(String.raw`([${RTL}](?:[${RTL} ]*[${RTL}])?|[\u200f\u202a-\u202e\u2066-\u2069])`, "u");

/** An element. Strings among the children become text nodes, so trace content is never parsed as HTML. */
function el(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** Pass each match of `pattern`, which is one group, through `change`, in all the text under `root`. */
function rewrite(root, pattern, change) {
  const [walker, found] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) if (pattern.test(walker.currentNode.data)) found.push(walker.currentNode);
  for (const node of found) {
    const parts = node.data.split(pattern).map((part, i) => (i % 2 ? change(part, node) : part));
    node.replaceWith(el("span", {}, parts));
  }
  return root;
}

const breakable = (root) => rewrite(root, LONG_RUN, (run) => [run, el("wbr", {})]);
/** For our own sentences, in which a right-to-left name must not reorder its neighbours. */
const isolated = (root) => rewrite(breakable(root), RTL_RUN, (run) => el("bdi", {}, run));
/** Trace content. Each paragraph takes its own direction. */
const words = (...content) => breakable(el("div", { class: "words" }, content));

/** Arguments and results, which run left to right whatever their strings hold. */
function codeWords(...content) {
  const block = breakable(el("div", { class: "words code" }, content));
  return RTL_RUN.test(block.textContent) ? rewrite(block, /(")/, (quote) => el("span", { class: "ltr" }, quote)) : block;
}

const score = (value) => value?.toFixed(2) ?? "-";
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const folded = (title, ...content) => el("details", {}, el("summary", {}, title), content);
const entries = (pairs) => el("dl", {}, pairs.map(([term, text]) => [el("dt", {}, words(term)), el("dd", {}, words(text))]));

/** Roles and texts, as an Evidence's `history` has them. */
function messages(pairs) {
  const body = (role, text) => (role.startsWith("tool") ? codeWords(text) : words(text));
  return el("dl", { class: "messages" }, pairs.map(([role, text]) =>
    [el("dt", {}, role === "tool" ? "tool result" : role), el("dd", {}, body(role, text))]));
}

$("#theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});

// Following a link to a section would drop what the address holds, and in a notebook's frame load the notebook.
for (const link of document.querySelectorAll('nav a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    event.preventDefault();
    document.getElementById(link.getAttribute("href").slice(1))?.scrollIntoView();
  });
}

addEventListener("beforeprint", () => {
  const closed = document.querySelectorAll("details:not([open], .call details)");
  for (const fold of closed) fold.open = true;
  addEventListener("afterprint", () => closed.forEach((fold) => (fold.open = false)), { once: true });
});

isolated($("main"));
