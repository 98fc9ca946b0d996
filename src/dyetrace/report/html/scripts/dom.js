// The run's data, and elements made from it. Text only ever becomes a text node, never markup.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const SVG = "http://www.w3.org/2000/svg";

function filled(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const h = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);
const s = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS(SVG, tag), attributes, children);
const button = (label, click, attributes = {}) =>
  h("button", { type: "button", click, ...attributes }, label);
const outcomeBadge = (outcome) => h("span", { class: `outcome ${outcome}` }, outcome);

const distinct = (values) => [...new Set(values)];
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
const isNarrow = () => matchMedia("(max-width: 56rem)").matches;
const episodesLink = (where) =>
  `#episodes?${new URLSearchParams(Object.entries(where).filter(([, value]) => value))}`;

/** A menu for each field that tells these items apart. Returns a way to get the chosen item. */
function chooser(container, items, fields, first, changed) {
  const likeness = (item, other) => fields.filter((field) => item[field] === other[field]).length;
  const nearest = (candidates, wanted) =>
    candidates.reduce((a, b) => (likeness(b, wanted) > likeness(a, wanted) ? b : a));
  let chosen = nearest(items, first);
  const menus = new Map();
  const show = () => menus.forEach((menu, field) => (menu.value = chosen[field]));
  for (const field of fields) {
    const values = distinct(items.map((item) => item[field]));
    if (values.length < 2) continue;
    const change = ({ target }) => {
      chosen = nearest(items.filter((item) => item[field] === target.value), chosen);
      show();
      changed();
    };
    const options = values.map((value) => h("option", { value }, value || "its own"));
    menus.set(field, h("select", { change, name: field }, options));
    container.append(h("label", {}, field, menus.get(field)));
  }
  show();
  return () => chosen;
}
