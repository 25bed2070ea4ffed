function clock(seconds) {
  const tenths = Math.round(seconds * 10);
  return `${Math.floor(tenths / 600)}:${(tenths % 600 / 10).toFixed(1).padStart(4, "0")}`;
}

function card(item, id) {
  return html("figure", id ? { id } : {}, picture(item, item.outline),
    html("figcaption", {}, html("strong", {}, item.name),
      item.first_time !== undefined &&
        html("div", {}, `${clock(item.first_time)} to ${clock(item.last_time)}, best at frame ${item.best_frame}`),
      item.polyps.map(([confidence, area]) =>
        html("div", {}, `Confidence ${confidence.toFixed(2)}, ${area.toLocaleString("en")} pixels`)),
      !item.picture && html("div", { class: "faint" }, "Picture left out to keep this page small")));
}

function video(item, index) {
  const at = seconds => `${100 * seconds / item.duration}%`;
  const bars = item.findings.map((finding, number) => svg("a", { href: `#finding-${index}-${number}` },
    svg("rect", { x: at(finding.first_time), y: 2 + 10 * (number % 3), height: 10, rx: 2,
      width: at(Math.max(finding.last_time - finding.first_time, item.duration / 250)) },
      svg("title", {}, `${finding.name}: ${clock(finding.first_time)}`))));
  return html("article", {}, html("h3", {}, item.name),
    html("p", { class: item.complete ? "faint" : "alert" }, item.complete
      ? `${count(item.findings.length, "finding")} in ${count(item.frames, "frame")}`
      : `Incomplete: only the first ${count(item.frames, "frame")} could be read`),
    svg("svg", { class: "timeline", role: "group", "aria-label": "Timeline" }, bars),
    html("div", { class: "axis" }, [0, 0.25, 0.5, 0.75, 1].map(share => html("span", {}, clock(share * item.duration)))),
    html("div", { class: "cards" }, item.findings.map((finding, number) => card(finding, `finding-${index}-${number}`))));
}

const found = data.images.filter(image => image.polyps.length);
const clear = data.images.filter(image => !image.polyps.length);
const results = html("div", {});
const search = html("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name" });

function show() {
  const wanted = items => items.filter(item => item.name.toLowerCase().includes(search.value.toLowerCase()));
  const section = (id, title, items, list, render, size) => items.length > 0 &&
    html("section", { id }, html("h2", {}, `${title} (${items.length.toLocaleString("en")})`), paged(list, items, render, size));
  results.replaceChildren(...[
    section("findings", "Images with findings", wanted(found), html("div", { class: "cards" }), item => card(item)),
    section("videos", "Videos", wanted(data.videos), html("div", {}), item => video(item, data.videos.indexOf(item)), 10),
    section("clear", "Images in which no polyp was found", wanted(clear), html("div", { class: "cards" }), item => card(item), 20),
  ].filter(Boolean));
}
search.addEventListener("input", show);
show();

const totals = [
  data.images.length && `Polyps in ${found.length.toLocaleString("en")} of ${count(data.images.length, "image")}.`,
  data.videos.length &&
    `${count(data.videos.reduce((sum, one) => sum + one.findings.length, 0), "finding")} in ${count(data.videos.length, "video")}.`,
];
fill(main, {}, [
  html("h1", {}, "Polyp findings"),
  html("p", {}, totals.filter(Boolean).join(" "), data.errors.length > 0 &&
    html("a", { class: "alert", href: "#errors" }, ` ${count(data.errors.length, "file")} could not be analysed.`)),
  html("p", { class: "faint" }, `Model: ${data.model}. A frame without a finding may still hold a polyp. ` +
    "Areas are in pixels, because the images carry no scale."),
  html("div", { class: "controls" }, outlineSwitch(), search),
  results,
  html("div", { id: "errors" }, messages("Not analysed", data.errors, "alert")),
  messages("Skipped", data.skipped, "faint"),
]);
