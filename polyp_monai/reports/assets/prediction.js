const found = data.images.filter(image => image.polyps.length > 0);
const clear = data.images.filter(image => image.polyps.length === 0);
const findings = data.videos.flatMap(video => video.findings);

function polypLines(item) {
  return item.polyps.map(([confidence, area]) => `Confidence ${confidence.toFixed(2)}, ${count(area, "pixel")}`);
}

const imageCard = item => card(item, polypLines(item));

function findingCard(video, finding) {
  const start = Math.max(finding.first_time - data.lead_in, 0).toFixed(1);
  return card(finding,
    html("span", { class: "source" }, video.name),
    span(finding.first_time, finding.last_time),
    `Shown at ${clock(finding.best_time)}, frame ${finding.best_frame}`,
    polypLines(finding),
    video.overlay && html("a", { class: "on-screen", href: `${video.overlay}#t=${start}` }, `Play from ${clock(start)}`));
}

function videoPanel(video) {
  const unusable = Object.entries(video.unusable).map(([reason, frames]) => `${grouped(frames)} ${reason}`);
  const facts = [
    video.tracked ? count(video.findings.length, "finding") : `Not tracked: polyps in ${count(video.marked, "frame")}`,
    `${clock(video.duration)} long`,
    count(video.frames, "frame"),
    video.usable_share !== null &&
      `${percent(video.usable_share)} usable${unusable.length > 0 ? ` (${unusable.join(", ")})` : ""}`,
  ];
  const gaps = video.lost.slice(0, 10).map(stretch => span(...stretch));
  if (video.lost.length > gaps.length) gaps.push(`${grouped(video.lost.length - gaps.length)} more`);
  return html("article", { class: "panel" },
    html("div", { class: "lead" },
      html("h3", {}, video.name),
      html("p", { class: "faint" }, facts.filter(Boolean).join(" · ")),
      !video.complete && html("p", { class: "alert" }, "Incomplete: part of this recording was not analysed",
        gaps.length > 0 ? `: ${gaps.join(", ")}.` : "."),
      timeline(video.duration, video.findings, finding => `#${finding.id}`, video.lost)),
    html("div", { class: "cards" }, video.findings.map(finding => findingCard(video, finding))));
}

function totals() {
  const positive = data.videos.filter(video => video.findings.length > 0).length;
  const tracked = data.videos.filter(video => video.tracked).length;
  const untracked = data.videos.length - tracked;
  const inVideos = findings.length > 0 ? `in ${grouped(positive)} of` : "in";
  return tiles([
    tracked > 0 && [grouped(findings.length),
      `finding${findings.length === 1 ? "" : "s"} ${inVideos} ${count(tracked, "video")}`, "#videos"],
    untracked > 0 && [grouped(untracked), `video${untracked === 1 ? "" : "s"} not tracked`, "#videos"],
    data.images.length > 0 && [grouped(found.length),
      `of ${count(data.images.length, "usable image")} ${found.length === 1 ? "has" : "have"} a finding`,
      found.length > 0 ? "#findings" : "#clear"],
    data.unusable.length > 0 && [grouped(data.unusable.length), "unusable, so not judged", "#unusable"],
    data.errors.length > 0 && [grouped(data.errors.length), "could not be analysed in full", "#errors", "alert"],
  ]);
}

const results = html("div", {});
const status = html("p", { class: "notice", role: "status" });

function show() {
  const wanted = chosen.filter.trim().normalize().toLowerCase();
  const matching = items => items.filter(item => (item.name ?? item).normalize().toLowerCase().includes(wanted));
  const listed = (id, title, items, container, render, size) => items.length > 0 &&
    section(id, `${title} (${grouped(items.length)})`, paged(id, container, items, render, size));
  const everything = [data.videos, found, data.errors, data.unusable, clear, data.skipped];
  const [videos, positive, errors, unusable, negative, skipped] = everything.map(matching);
  refill(results,
    listed("videos", "Videos", videos, html("div", {}), videoPanel, 10),
    listed("findings", "Images with findings", positive, html("div", { class: "cards" }), imageCard),
    messages("errors", "Not analysed in full", errors, "alert"),
    messages("unusable", "Unusable images", unusable),
    listed("clear", "Images in which no polyp was found", negative, html("div", { class: "cards small" }), card, 21),
    messages("skipped", "Skipped", skipped, "faint"));
  const matches = [videos, positive, errors, unusable, negative, skipped].flat().length;
  const words = matches > 0 ? `Showing only the ${count(matches, "name")} with` : "Nothing matches";
  status.textContent = wanted && `${words} “${chosen.filter.trim()}”.`;
}

function input(event) {
  remember({ filter: event.target.value, shown: {} });
  show();
}

show();
fill(main, {}, [
  header("Polyp findings", data.about),
  totals(),
  html("p", { class: "faint" }, "A frame without a finding may still hold a polyp. Confidence ranks findings and is " +
    "not a probability. Areas are in pixels, because the images carry no scale."),
  html("div", { class: "controls" },
    html("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name", autocomplete: "off",
      value: chosen.filter, input }),
    outlineSwitch()),
  status,
  results,
]);
