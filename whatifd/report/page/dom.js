const $ = (selector) => document.querySelector(selector);
const DATA = JSON.parse($("#data").textContent);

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

$("#theme").addEventListener("click", () => {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
});
// In a notebook's frame, following a link to a section would load the notebook's own address.
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    if (location.protocol === "about:") event.preventDefault(), $(link.hash).scrollIntoView();
  });
}
