const findings = data.findings;
const byKey = new Map(findings.map(finding => [finding.key, finding]));
const player = new Player();
let standings = data.standings;
let current;

const standingOf = finding => standings[finding.key] ?? { verdict: null, into: null, root: finding.key };
const isOpen = finding => !standings[finding.key] && !unsaved.has(finding);
const shortTitle = finding =>
  finding.times && finding.source === current.source ? `finding ${finding.number}` : finding.title;

function verdictInWords(finding) {
  const { verdict, into } = standingOf(finding);
  if (into) return verdict ? `Merged, ${verdict}` : "Merged";
  return { accepted: "Accepted", rejected: "Rejected" }[verdict] ?? "Undecided";
}

// Deciding. The page moves on at once, and marks a finding only when the server has it on the disk.

const unsaved = new Set();
const undoable = [];
let saving = Promise.resolve();

function save(finding, decision, canUndo = true) {
  unsaved.add(finding);
  saving = saving.then(async () => {
    const { verdict, into } = standingOf(finding);
    try {
      standings = await askJson(`findings/${finding.key}/decision`, { method: "PUT", body: JSON.stringify(decision) });
      if (canUndo) undoable.push([finding, into ? { into } : { verdict }]);
      saved.textContent = `Saved. ${finding.title}: ${verdictInWords(finding).toLowerCase()}.`;
      trouble.textContent = "";
    } catch (error) {
      saved.textContent = "";
      trouble.textContent = `Not saved: ${finding.title}. ${error.message}`;
      select(finding);
    }
    unsaved.delete(finding);
    showStandings();
  });
}
addEventListener("beforeunload", event => unsaved.size > 0 && event.preventDefault());

function decide(decision) {
  save(current, decision);
  const at = findings.indexOf(current);
  const next = findings.slice(at + 1).find(isOpen) ?? findings.find(isOpen);
  if (next) select(next);
}

async function undo() {
  await saving;
  if (undoable.length === 0) return;
  const [finding, decision] = undoable.pop();
  save(finding, decision, false);
  select(finding);
}

// The same polyp most often comes back just after it was lost, so the nearest earlier findings are offered first.
function chooseMerge() {
  const at = findings.indexOf(current);
  const sameSource = finding => Number(finding.source === current.source);
  const candidates = [...findings.slice(0, at).reverse(), ...findings.slice(at + 1)]
    .filter(finding => finding !== current && !standingOf(finding).into)
    .filter(finding => current.times && finding.times ? sameSource(finding) : true)
    .sort((one, other) => sameSource(other) - sameSource(one));
  function choice(finding) {
    const view = screen();
    askJson(`findings/${finding.key}/preview`).then(item => view.show({ ...item, name: finding.title }), () => {});
    const click = () => {
      dialog.close();
      decide({ into: finding.key });
    };
    return html("button", { class: "choice", click }, view.node, html("strong", {}, finding.title),
      html("span", { class: "faint" }, finding.times && `${span(...finding.times)} · `, verdictInWords(finding)));
  }
  delete chosen.shown.merge;
  const dialog = modal("Merge", html("h2", {}, `Which polyp is ${shortTitle(current)} the same as?`),
    candidates.length > 0
      ? paged("merge", html("div", { class: "cards" }), candidates, choice, 8)
      : html("p", {}, "There is no other finding that it could be."));
  dialog.querySelector(".choice")?.focus();
  dialog.addEventListener("keydown", event => {
    const neighbour = { ArrowLeft: "previousElementSibling", ArrowRight: "nextElementSibling" }[event.key];
    if (neighbour) document.activeElement.closest(".choice")?.[neighbour]?.focus();
  });
}

async function exportLabels() {
  if (buttons.export.disabled) return;
  buttons.export.disabled = true;
  refill(exported, "Exporting. A long recording takes a while.");
  await saving;
  try {
    const { summary, command, notes, problems } = await askJson("export", { method: "POST" });
    const list = (lines, kind) => lines.length > 0 &&
      paged(kind, html("ul", { class: kind }), lines, line => html("li", {}, line), 5);
    refill(exported, html("strong", {}, summary),
      command && html("p", {}, "Train on them with ", html("code", {}, command)),
      list(problems, "alert"), list(notes, "faint"));
  } catch (error) {
    refill(exported, html("span", { class: "alert" }, error.message));
  }
  buttons.export.disabled = false;
  exported.scrollIntoView({ block: "nearest" });
}

// Moving

function select(finding) {
  if (finding === current) return;
  const focusInList = list.contains(document.activeElement);
  if (current) fill(rows.get(current), { tabindex: -1 }, []).removeAttribute("aria-current");
  current = finding;
  history.replaceState(history.state, "", `#${finding.key}`);
  const row = fill(rows.get(finding), { "aria-current": "true", tabindex: 0 }, []);
  if (focusInList) row.focus({ preventScroll: true });
  const offset = row.getBoundingClientRect().top - list.getBoundingClientRect().top;
  if (offset < 0 || offset > list.clientHeight - row.offsetHeight) list.scrollTop += offset - list.clientHeight / 2;
  player.open(finding);
  showCurrent();
}

function move(step) {
  select(findings[findings.indexOf(current) + step] ?? current);
}

// A link in the list shows its finding, and one on the timeline also plays it.
function follow(event) {
  const finding = byKey.get(event.target.closest("a")?.getAttribute("href").slice(1));
  if (!finding) return;
  event.preventDefault();
  select(finding);
  if (event.currentTarget === course) player.play(true);
  stage.scrollIntoView({ block: "nearest" });
}

// Drawing

function showCurrent() {
  const { verdict, into } = standingOf(current);
  const merged = findings.filter(finding => standingOf(finding).into === current.key);
  refill(heading,
    html("h2", {}, current.title),
    html("span", { class: `verdict ${verdict}` }, verdictInWords(current)),
    html("span", { class: "last faint" }, `${grouped(findings.indexOf(current) + 1)} of ${grouped(findings.length)}`));
  const facts = [
    current.times && `${span(...current.times)}, ${count(current.sightings, "sighting")}`,
    `Confidence ${current.confidence.toFixed(2)}, ${count(current.area, "pixel")}`,
    into && `The same polyp as ${shortTitle(byKey.get(into))}`,
    merged.length > 0 && `Also seen as ${merged.map(shortTitle).join(" and ")}`,
  ];
  refill(details, facts.filter(Boolean).map(fact => html("div", {}, fact)));
  buttons.accept.setAttribute("aria-pressed", !into && verdict === "accepted");
  buttons.reject.setAttribute("aria-pressed", !into && verdict === "rejected");
  buttons.clear.disabled = !standings[current.key];
  buttons.undo.disabled = undoable.length === 0;
  showTimeline();
}

function showTimeline() {
  const video = current.times && (data.videos[current.source] ?? { duration: 0, lost: [] });
  const focused = course.contains(document.activeElement);
  const bars = findings.filter(finding => finding.times && finding.source === current.source).map(finding => ({
    ...finding, first_time: finding.times[0], last_time: finding.times[1],
    kind: `${standingOf(finding).verdict} ${finding === current ? "current" : ""}`,
  }));
  const duration = video && Math.max(video.duration, ...bars.map(bar => bar.last_time));
  refill(course, video && timeline(duration, bars, bar => `#${bar.key}`, video.lost));
  if (focused) course.querySelector(".current")?.focus();
}

function showStandings() {
  const polyps = verdict =>
    findings.filter(finding => !standingOf(finding).into && standingOf(finding).verdict === verdict).length;
  const merged = findings.filter(finding => standingOf(finding).into).length;
  const left = polyps(null);
  progress.value = findings.length - left;
  tally.textContent = `${grouped(polyps("accepted"))} accepted, ${grouped(polyps("rejected"))} rejected, ` +
    `${grouped(merged)} merged, ${left > 0 ? grouped(left) : "none"} left`;
  for (const [finding, row] of rows) {
    const badge = row.lastChild;
    const words = verdictInWords(finding);
    if (badge.textContent !== words) refill(badge, words).className = `verdict ${standingOf(finding).verdict}`;
  }
  showCurrent();
}

const rows = new Map(findings.map(finding => [finding, html("a", { href: `#${finding.key}`, tabindex: -1 },
  html("img", { loading: "lazy", alt: "", src: `findings/${finding.key}/thumbnail` }),
  html("span", { class: "title" }, finding.title),
  html("span", { class: "faint" }, finding.times ? clock(finding.times[0]) : "Still"),
  html("span", {}))]));
const list = html("nav", { "aria-label": "Findings", class: findings.length > 200 && "long", click: follow },
  [...rows.values()]);
const heading = html("div", { class: "row heading", "aria-live": "polite" });
const details = html("div", { class: "details faint" });
const course = html("div", { class: "course", click: follow });
const progress = html("progress", { max: findings.length, "aria-label": "Findings decided" });
const tally = html("span", { id: "tally" });
const saved = html("p", { id: "saved", class: "faint", role: "status" });
const trouble = html("p", { id: "trouble", class: "notice alert", role: "alert" });
const exported = html("div", { id: "exported", class: "notice", role: "status" });

const buttons = {
  accept: keyed("Accept", "A", { id: "accept", click: () => decide({ verdict: "accepted" }) }),
  reject: keyed("Reject", "R", { id: "reject", click: () => decide({ verdict: "rejected" }) }),
  merge: keyed("Merge…", "M", { id: "merge", click: chooseMerge }),
  clear: keyed("Clear", "C", { id: "clear", click: () => save(current, { verdict: null }) }),
  undo: keyed("Undo", "U", { id: "undo", click: undo }),
  previous: keyed("Previous", "←", { id: "previous", "aria-keyshortcuts": "ArrowLeft", click: () => move(-1) }),
  next: keyed("Next", "→", { id: "next", "aria-keyshortcuts": "ArrowRight", click: () => move(1) }),
  export: html("button", { id: "export", class: "last", click: exportLabels }, "Export labels"),
};
const stage = html("section", { class: "panel stage", "aria-label": "The finding" },
  html("div", { class: "about" }, heading, details),
  html("div", { class: "player" }, player.screen.node, player.transport, player.note),
  html("div", { class: "actions" },
    html("div", { class: "verdicts" }, buttons.accept, buttons.reject, buttons.merge),
    html("div", { class: "moves" }, buttons.previous, buttons.next, buttons.undo, buttons.clear),
    outlineSwitch(), trouble, saved),
  course);
stage.querySelector(".switch").append(html("kbd", { "aria-hidden": "true" }, "O"));

// A key that is held down must not decide a whole row of findings.
const ONCE = {
  a: () => buttons.accept.click(),
  r: () => buttons.reject.click(),
  m: chooseMerge,
  c: () => buttons.clear.click(),
  u: undo,
  o: () => showOutlines(!chosen.outlines),
  p: () => player.toggle(),
  b: () => player.showBest(),
};
const REPEATING = {
  arrowleft: () => move(-1),
  arrowright: () => move(1),
  ",": () => player.go(player.index - 1),
  ".": () => player.go(player.index + 1),
};

function keydown(event) {
  if (!isPlainKey(event) || document.querySelector("dialog[open]")) return;
  if (event.target === player.slider && event.key.startsWith("Arrow")) return;
  const key = event.key === " " && !event.target.matches("button, [type=checkbox]") ? "p" : event.key.toLowerCase();
  const inList = list.contains(event.target) && { arrowup: () => move(-1), arrowdown: () => move(1) }[key];
  const action = inList || (REPEATING[key] ?? (!event.repeat && ONCE[key]));
  if (!action) return;
  event.preventDefault();
  action();
}

fill(main, {}, [
  header("Review", data.about),
  data.outdated > 0 && html("p", { class: "notice faint" },
    `${count(data.outdated, "earlier decision")} about findings that are no longer in the results will not be exported.`),
  data.untracked > 0 && html("p", { class: "notice faint" },
    `${count(data.untracked, "video")} analysed with --no-tracking cannot be reviewed.`),
]);
if (findings.length === 0) {
  main.append(html("p", { class: "notice" }, "These results hold no finding, so there is nothing to review."));
} else {
  main.append(html("div", { class: "row summary" }, progress, tally, buttons.export), exported,
    html("div", { class: "desk" }, stage, list));
  const named = () => byKey.get(location.hash.slice(1));
  select(named() ?? findings.find(isOpen) ?? findings[0]);
  showStandings();
  addEventListener("keydown", keydown);
  // After a click with the mouse, Space must play and not press that button again.
  stage.addEventListener("click", event => event.detail > 0 && event.target.closest("button")?.blur());
  addEventListener("hashchange", () => select(named() ?? current));
}
