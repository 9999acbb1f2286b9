// Builds elements, and changes the page in place. Data becomes text nodes, never markup.

const byId = (id) => document.getElementById(id);

// Children may be nested in arrays. Those that are null or false are left out.
const nodesOf = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...nodesOf(children));
  return node;
}

const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const paragraph = (...children) => html("p", {}, children);
const aside = (...children) => html("p", { class: "faint" }, children);
const code = (text) => html("code", {}, text);
// Text from outside, isolated so that a right-to-left mark in it cannot reorder our own words.
const named = (text) => html("bdi", {}, text);

// A statement in bold with its details below. `level` is a colour's class, and `word` says the same.
const finding = (level, word, title, ...details) =>
  html("div", { class: "finding" },
    html("span", { class: `mark ${level}` }, word),
    html("div", {}, paragraph(html("b", {}, title)), details));

function copyAttributes(old, fresh) {
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the reader's choice.
    if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
}

function copyChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  wanted.forEach((node, index) => {
    const present = old.childNodes[index];
    if (!present) {
      old.append(node);
    } else if (present.nodeName !== node.nodeName) {
      present.replaceWith(node);
    } else if (node.nodeType === Node.TEXT_NODE) {
      if (present.data !== node.data) present.data = node.data;
    } else {
      copyAttributes(present, node);
      copyChildren(present, node);
    }
  });
  while (old.childNodes.length > wanted.length) old.lastChild.remove();
}

// Elements that stay keep their focus, their scroll position and a screen reader's place.
const patch = (region, ...children) => copyChildren(region, html("div", {}, children));

// An update would change selected text, or put another request under a link that is about to be used.
function isInUse(region) {
  const selection = getSelection();
  if (!selection.isCollapsed && selection.getRangeAt(0).intersectsNode(region)) return true;
  const isPointedAt = matchMedia("(hover: hover)").matches && region.querySelector("td a:hover");
  return Boolean(isPointedAt || region.querySelector("td a:focus-visible"));
}
