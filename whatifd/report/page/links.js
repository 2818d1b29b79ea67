// A word without the punctuation around it, perhaps with the turn and step of a case.
const NAME = /([^\s"'(\[,;][^\s,;]*?(?: turn \d+)?(?: step \d+)?)(?=["')\].:]*(?:[\s,;]|$))/gu;
// An id such as "12" or "refund" could be any figure or word, so it needs "trace" or a quote before it.
const UNMISTAKABLE = /^(?![-+]?[\d.]+%?$)(?!\p{L}+$)/u;
const INTRODUCED = /(\b(trace|case)s?:? |['"])$/i;

/** Turn the trace ids and slice names in the page's text into links to the table. */
function linkNames(root) {
  // A trace's id stands for its worst row, and the rows come worst first.
  const traces = new Map([...rows.map((row) => [row.name, row]), ...rows.map((row) => [row.trace_id, row]).reverse()]);
  const slices = new Set(rows.flatMap((row) => row.slices));
  const target = (name) => (traces.has(name) ? { trace: traces.get(name).name } : slices.has(name) && { slice: name });
  const linked = (name, values = target(name)) => el("a", { href: addressOf(values) }, name);
  const [walker, nodes] = [document.createTreeWalker(root, NodeFilter.SHOW_TEXT), []];
  while (walker.nextNode()) nodes.push(walker.currentNode);
  for (const node of nodes) {
    const { data: text, parentElement: parent } = node;
    if (parent.closest("a, pre, summary, figure, h1, h2, .r, .meta, #traces, #methodology")) continue;
    if (parent.matches("code, td") && target(text)) {
      // A table's cell names one row, which for a first turn is the bare id.
      node.replaceWith(linked(text, parent.matches("td") && traces.has(text) ? { trace: text } : undefined));
      continue;
    }
    const parts = [];
    let end = 0;
    for (const { 0: name, index } of text.matchAll(NAME)) {
      if (!target(name) || !(UNMISTAKABLE.test(name) || INTRODUCED.test(text.slice(0, index)))) continue;
      parts.push(text.slice(end, index), linked(name));
      end = index + name.length;
    }
    if (end) node.replaceWith(el("span", {}, parts, text.slice(end)));
  }
}
