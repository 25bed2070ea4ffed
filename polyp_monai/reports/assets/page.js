"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const SVG = "http://www.w3.org/2000/svg";

// Strings among the children become text nodes, so no name can turn into markup.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function picture(card, outline, kind = "predicted") {
  const [x, y, width, height] = card.box ?? [0, 0, card.width, card.height];
  return svg("svg", { class: "picture", viewBox: `${x} ${y} ${width} ${height}`, role: "img", "aria-label": card.name },
    card.picture && svg("image", { href: card.picture, x, y, width, height, preserveAspectRatio: "none" }),
    outline && svg("path", { d: outline, class: kind }));
}

function outlineSwitch() {
  const box = html("input", { type: "checkbox", id: "outlines", checked: "" });
  box.addEventListener("change", () => document.body.classList.toggle("no-outlines", !box.checked));
  return html("label", {}, box, " Show outlines");
}

// Only a page of items is in the document at first, however many there are.
function paged(container, items, render, size = 60) {
  const more = html("button", {});
  let shown = 0;
  function showMore() {
    container.append(...items.slice(shown, shown += size).map(render));
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
    more.hidden = shown >= items.length;
  }
  more.addEventListener("click", showMore);
  showMore();
  return html("div", {}, container, more);
}

function messages(title, lines, kind) {
  return lines.length > 0 && html("section", { class: kind },
    html("h2", {}, `${title} (${lines.length})`), paged(html("ul", {}), lines, line => html("li", {}, line), 10));
}
