"use strict";
// The components that every page shares. A page's own script follows this one.
const data = JSON.parse(document.getElementById("data").textContent);
const main = document.querySelector("main");
const SVG = "http://www.w3.org/2000/svg";

// Strings among the children become text nodes, so no name can turn into markup.
// A function among the attributes listens to the event of that name.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined && value !== false) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) => fill(document.createElementNS(SVG, tag), attributes, children);

function refill(node, ...children) {
  node.replaceChildren();
  return fill(node, {}, children);
}

// Words and numbers

const grouped = number => number.toLocaleString("en");
const count = (number, noun) => `${grouped(number)} ${noun}${number === 1 ? "" : "s"}`;
const percent = (share, digits = 0) => `${(100 * share).toFixed(digits)}%`;
const span = (start, end) => `${clock(start)} to ${clock(end)}`;

function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${(tenths % 600 / 10).toFixed(1).padStart(4, "0")}`;
}

// What the reader has chosen lives in the history entry, so Back and Reload bring the page back as it was.
// The controls opt out of the browser's own restoring, which would change them and tell nobody.

const chosen = { outlines: true, filter: "", shown: {}, ...history.state };
function remember(changes) {
  history.replaceState(Object.assign(chosen, changes), "");
}
addEventListener("hashchange", () => remember({}));

// Headings

function header(title, facts) {
  const known = Object.entries(facts).filter(([, text]) => text);
  return html("header", {}, html("h1", {}, title),
    html("dl", { class: "facts" }, known.map(([label, text]) =>
      html("div", {}, html("dt", {}, label), html("dd", {}, text)))));
}

// Each entry is [value, label, link, class]; the last two are optional.
function tiles(entries) {
  return html("div", { class: "tiles" }, entries.filter(Boolean).map(([value, label, href, kind = ""]) =>
    html(href ? "a" : "div", { class: `tile ${kind}`, href }, html("span", { class: "value" }, value), " ", label)));
}

const section = (id, title, ...children) => html("section", { id }, html("h2", {}, title), children);

// Pictures. An item has a `name`, a `picture` and the `box` of the frame that this shows, and an `outline`.

function outlinesOf(item) {
  return [
    item.others && svg("path", { d: item.others, class: "others" }),
    item.outline && svg("path", { d: item.outline, class: "predicted" }),
    item.labelled && svg("path", { d: item.labelled, class: "labelled" }),
  ];
}

function picture(item) {
  const [x, y, width, height] = item.box;
  return svg("svg", { class: "picture", viewBox: item.box.join(" "), role: "img", "aria-label": item.name },
    svg("image", { href: item.picture, x, y, width, height, preserveAspectRatio: "none" }), outlinesOf(item));
}

// A picture that changes. Each is decoded before it is shown, so nothing flickers and the outline never runs ahead.
function screen() {
  const canvas = html("canvas", {});
  const outlines = svg("svg", { class: "picture", "aria-hidden": "true" });
  const node = html("div", { class: "screen", role: "img" }, canvas, outlines);
  let asked = 0;
  let drawn = 0;
  async function show(item) {
    const turn = ++asked;
    const image = new Image();
    image.src = item.picture;
    await image.decode();
    if (turn < drawn) return;
    drawn = turn;
    [canvas.width, canvas.height] = [image.width, image.height];
    canvas.getContext("2d").drawImage(image, 0, 0);
    node.setAttribute("aria-label", item.name ?? "Picture");
    outlines.setAttribute("viewBox", item.box.join(" "));
    refill(outlines, outlinesOf(item));
  }
  function clear() {
    drawn = ++asked;
    canvas.width = 0;
    refill(outlines);
  }
  return { node, show, clear };
}

function showOutlines(outlines) {
  remember({ outlines });
  document.body.classList.toggle("no-outlines", !outlines);
  for (const box of document.querySelectorAll(".switch input")) box.checked = outlines;
}
showOutlines(chosen.outlines);

function outlineSwitch(id = "outlines") {
  const change = event => showOutlines(event.target.checked);
  return html("label", { class: "switch" },
    html("input", { type: "checkbox", id, autocomplete: "off", checked: chosen.outlines && "", change }), "Outlines");
}

// A figure that opens large. `item.pictures` puts several side by side, and `item.link` leads to one kept elsewhere.
function card(item, ...lines) {
  const open = () => viewer.open(figure);
  const keydown = event => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    open();
  };
  const zoom = { class: "zoom", role: "button", tabindex: 0, "aria-label": `Enlarge ${item.name}`, click: open, keydown };
  const figure = html("figure", { id: item.id, tabindex: item.id && -1 },
    item.picture && html("div", zoom, item.pictures ?? picture(item)),
    html("figcaption", {}, html("strong", {}, item.name), lines.flat().filter(Boolean).map(line => html("div", {}, line)),
      item.link && html("a", { class: "elsewhere", href: item.link },
        html("span", { class: "on-screen" }, "Open the picture"))));
  return figure;
}

const viewer = {
  open(figure) {
    const move = step => {
      const all = [...main.querySelectorAll("figure:has(.zoom)")];
      figure = all[all.indexOf(figure) + step] ?? figure;
      const copies = [...figure.querySelector(".zoom").children].map(child => child.cloneNode(true));
      refill(content, html("div", { class: "large" }, copies), figure.querySelector("figcaption").cloneNode(true));
    };
    const keys = { ArrowLeft: () => move(-1), ArrowRight: () => move(1), o: () => showOutlines(!chosen.outlines) };
    const content = html("div", { "aria-live": "polite" });
    move(0);
    const dialog = modal("Enlarged picture", [
      outlineSwitch("large-outlines"),
      html("button", { click: keys.ArrowLeft, "aria-label": "Previous" }, "←"),
      html("button", { click: keys.ArrowRight, "aria-label": "Next" }, "→"),
    ], content);
    dialog.addEventListener("keydown", event => isPlainKey(event) && keys[event.key]?.());
    dialog.addEventListener("close", () => figure.querySelector(".zoom").focus());
  },
};

const isPlainKey = event => !event.ctrlKey && !event.metaKey && !event.altKey;

// Escape, its Close button and a click beside it all close it.
function modal(label, controls, content) {
  const click = event => event.target === dialog && dialog.close();
  const dialog = html("dialog", { "aria-label": label, click, close: () => dialog.remove() },
    html("div", { class: "sheet" },
      html("div", { class: "row" }, controls, html("button", { class: "last", click: () => dialog.close() }, "Close")),
      content));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

// A numbered bar for each finding, which has `number`, `first_time` and `last_time`, and may have a `kind`, its class.
// `lost` holds the [start, end] of each stretch that could not be read.
function timeline(duration, findings, hrefOf, lost = []) {
  const [LANE, LABEL, PAPER] = [30, 28, 600];
  const at = seconds => `${100 * seconds / Math.max(duration, 0.1)}%`;
  const track = svg("svg", { role: "group", "aria-label": "Timeline" });
  const bars = findings.toSorted((one, other) => one.first_time - other.first_time).map(finding => {
    const label = `Finding ${finding.number}, ${span(finding.first_time, finding.last_time)}`;
    const [x, width] = [at(finding.first_time), at(finding.last_time - finding.first_time)];
    const bar = svg("a", { href: hrefOf(finding), class: finding.kind, "aria-label": label },
      svg("title", {}, label),
      svg("rect", { x, width: LABEL, height: 24, rx: 3 }),
      svg("rect", { x, width, height: 24, rx: 3 }),
      svg("rect", { x, width, y: 20, height: 4, class: "extent" }),
      svg("text", { x, dx: LABEL / 2, y: 15 }, String(finding.number)));
    return [finding, bar];
  });
  // A bar takes the first lane that is free, on this screen and on paper.
  function arrange(pixels) {
    const secondsPerPixel = duration / Math.min(pixels, PAPER);
    const busyUntil = [];
    for (const [finding, bar] of bars) {
      let lane = busyUntil.findIndex(end => end < finding.first_time);
      if (lane < 0) lane = busyUntil.length;
      busyUntil[lane] = Math.max(finding.last_time, finding.first_time + LABEL * secondsPerPixel) + 2 * secondsPerPixel;
      bar.setAttribute("transform", `translate(0 ${6 + LANE * lane})`);
    }
    track.style.height = `${6 + LANE * Math.max(busyUntil.length, 1)}px`;
  }
  arrange(PAPER);
  const resized = ([entry]) => requestAnimationFrame(() => arrange(entry.contentRect.width - LABEL));
  const gaps = lost.map(([start, end]) =>
    svg("rect", { class: "lost", x: at(start), width: at(end - start), height: "100%" },
      svg("title", {}, `Not read: ${span(start, end)}`)));
  const node = html("div", { class: "timeline" },
    html("div", { class: "track" }, fill(track, {}, [gaps, bars.map(([, bar]) => bar)])),
    html("div", { class: "axis" }, [0, 0.25, 0.5, 0.75, 1].map(share => html("span", {}, clock(share * duration)))));
  new ResizeObserver(entries => entries[0].contentRect.width && resized(entries)).observe(node);
  return node;
}

// Long lists

let printing = false;

// Only a page of items is in the document at first, however many there are. Paper gets them all.
function paged(key, container, items, render, size = 60, around = container) {
  const wanted = () => chosen.shown[key] ?? size;
  function update() {
    const shown = printing ? items.length : Math.min(wanted(), items.length);
    fill(container, {}, items.slice(container.childElementCount, shown).map(item => render(item)));
    for (const extra of [...container.children].slice(shown)) extra.remove();
    more.textContent = `Show more (${grouped(items.length - shown)} left)`;
    more.hidden = shown === items.length;
  }
  function click() {
    const firstNew = container.childElementCount;
    chosen.shown[key] = wanted() + size;
    remember({});
    update();
    fill(container.children[firstNew], { tabindex: -1 }, []).focus();
  }
  const more = html("button", { class: "more on-screen", click });
  update();
  return html("div", { class: "paged", update }, around, more);
}

for (const event of ["beforeprint", "afterprint"]) {
  addEventListener(event, () => {
    printing = event === "beforeprint";
    for (const list of document.querySelectorAll(".paged")) list.dispatchEvent(new Event("update"));
  });
}

function messages(id, title, lines, kind) {
  return lines.length > 0 && section(id, `${title} (${grouped(lines.length)})`,
    paged(id, html("ul", { class: kind }), lines, line => html("li", {}, line), 10));
}
