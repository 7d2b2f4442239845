// Elements and text. Whatever comes from the model enters the page as a text node, and never as markup.

function fill(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

// As in `h("span.quiet", {title}, text)`.
function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  return fill(element, attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function setChildren(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

function button(selector, text, action, attributes = {}) {
  const onclick = event => {
    event.stopPropagation();
    action();
  };
  return h(`button.${selector}`, {onclick, ...attributes}, text);
}

function tabs(labels, current, choose) {
  return labels.map((label, i) => button("tab", label, () => choose(i), {"aria-pressed": i === current}));
}

function amount(value, unit) {
  let power = 0;
  for (; value >= 999.5; value /= 1000) ++power;
  return `${Number(value.toPrecision(3))} ${power ? "kMGTPEZY"[power - 1] : ""}${unit}`;
}

const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
const percent = share => `${100 * share}%`;
const sumOf = (items, part) => items.reduce((total, item) => total + part(item), 0);
const greatest = (items, part) => items.reduce((most, item) => Math.max(most, part(item)), 0);

// The header gives the bounds, so a dynamic extent needs only its name.
const dynamicExtent = /up_to\(([^,]+), (\d+)\)/g;
const brief = text => String(text).replace(dynamicExtent, "|$1|");
const briefType = type => brief(type).replaceAll(" = ", "=").replace(/=up_to\((\d+)\)/g, "≤$1");

const number = /(?<number>(?<![\w.%$])-?\d[\w.]*)/;
const quoted = /(?<string>"(?:[^"\\]|\\.)*")/;
const grammars = Object.fromEntries(Object.entries({
  source: [/(?<comment>\/\/.*|\/\*.*?\*\/)/, quoted, number,
           /(?<keyword>#\w+|\b(?:auto|const(?:expr)?|else|for|if|namespace|return|static|struct|template|using)\b)/],
  formula: [/(?<buffer>\$\d+)/, /(?<extent>\|[^|\s]+\|)/, /(?<keyword>\b(?:for|if|over|below)\b)/, number],
  ir: [quoted, /(?<variable>%[\w.#]+)/, /(?<keyword>\b(?:tile|scf|arith|vector|llvm|gpu|nvvm|math)\.[\w.]+)/, number],
  machine: [/(?<comment>\/\/.*|# .*)/, /(?<string>^\S+:)/, /(?<keyword>(?<=^\s+)[a-z][\w.]*)/, number],
}).map(([name, rules]) => [name, new RegExp(rules.map(rule => rule.source).join("|"), "g")]));

// One line of code in colour. `token` may make an element of its own for a kind of token.
function coloured(line, grammar, token = () => null) {
  const parts = [];
  let end = 0;
  for (const match of line.matchAll(grammars[grammar])) {
    const kind = Object.keys(match.groups).find(name => match.groups[name]);
    parts.push(line.slice(end, match.index), token(kind, match[0]) ?? h(`span.${kind}`, {}, match[0]));
    end = match.index + match[0].length;
  }
  return [...parts, line.slice(end)];
}
