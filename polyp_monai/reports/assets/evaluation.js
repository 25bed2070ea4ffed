// `data.models` holds the summary of the one model, or those of A and B.
const compared = data.models.length > 1;
const letter = index => "AB"[index];

function table({ title, columns, rows }) {
  const cell = (text, at) => html("td", { "data-column": columns[at], class: text === "-" && "unknown" }, text);
  const row = cells => html("tr", {}, cells.map(cell));
  const body = html("tbody", {});
  const whole = html("div", { class: "scroll", role: "region", "aria-label": title },
    html("table", {}, html("thead", {}, html("tr", {}, columns.map(name => html("th", { scope: "col" }, name)))), body));
  return rows.length > 0 && section(undefined, title, paged(title, body, rows, row, 24, whole));
}

function diceBySize() {
  const sizes = { small: "under 2% of the frame", medium: "2% to 10%", large: "over 10%" };
  const rows = [];
  for (const name of Object.keys(data.models[0].sets)) {
    for (const [size, words] of Object.entries(sizes)) {
      data.models.forEach((model, index) => {
        const { dice, polyps } = model.sets[name]?.by_size[size] ?? {};
        if (!polyps || dice === null) return;
        const bar = svg("svg", { class: "bar", "aria-hidden": "true" },
          svg("rect", { width: percent(dice, 1), height: "100%" }));
        rows.push([compared ? `${name}, model ${letter(index)}` : name, words, grouped(polyps), [dice.toFixed(3), bar]]);
      });
    }
  }
  return table({ title: "Dice by polyp size", columns: ["set", "size", "polyps", "Dice"], rows });
}

function totals() {
  const figures = [
    [model => model.mean_dice?.toFixed(3), "mean Dice of the sets"],
    [model => rate(model.pooled.sensitivity), "sensitivity"],
    [model => rate(model.pooled.false_alarm_rate), "false alarms"],
  ];
  const known = figures.map(([valueOf, label]) => [data.models.map(valueOf), label])
    .filter(([values]) => values.every(Boolean));
  return tiles([
    [grouped(data.images), data.images === 1 ? "image scored" : "images scored"],
    ...known.map(([values, label]) => [values.join(" → "), compared ? `${label}, A → B` : label]),
    data.problems.length > 0 && [grouped(data.problems.length), "could not be scored", "#problems", "alert"],
  ]);
}

const rate = share => typeof share === "number" && percent(share, 1);
const swatch = (kind, ...marks) => svg("svg", { class: kind, viewBox: "0 0 34 14", "aria-hidden": "true" }, marks);

// Sensitivity against false alarms, as steps. The axes close in on the part that holds the curves.
function plot() {
  const drawn = data.models.map(model => model.pooled).filter(pooled => pooled.curve.length > 0);
  if (drawn.length < data.models.length) return false;
  const [LEFT, TOP, WIDTH, HEIGHT] = [56, 12, 304, 250];
  const alarms = drawn.flatMap(pooled => [pooled.false_alarm_rate, pooled.curve.at(-1)[0]]);
  const widest = [0.05, 0.1, 0.25, 0.5].find(limit => limit >= Math.max(...alarms)) ?? 1;
  const x = share => LEFT + WIDTH * share / widest;
  const y = share => TOP + HEIGHT * (1 - share);
  const grid = [0, 0.2, 0.4, 0.6, 0.8, 1].map(share => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(share)}h${WIDTH}M${x(share * widest)} ${TOP}v${HEIGHT}` }),
    svg("text", { x: LEFT - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share)),
    svg("text", { x: x(share * widest), y: y(0) + 18, "text-anchor": "middle" }, percent(share * widest)),
  ]);
  const curves = drawn.map((pooled, index) => {
    const steps = pooled.curve.map(([alarm, sensitivity]) => `H${x(alarm)}V${y(sensitivity)}`);
    return svg("g", { class: `series-${index}` },
      svg("path", { class: "curve", d: `M${x(0)} ${y(0)}${steps.join("")}` }),
      svg("circle", { cx: x(pooled.false_alarm_rate), cy: y(pooled.sensitivity), r: 6 }));
  });
  const legend = drawn.map((pooled, index) => html("div", {},
    swatch(`series-${index}`, svg("path", { class: "curve", d: "M0 7H34" }), svg("circle", { cx: 17, cy: 7, r: 6 })),
    html("strong", {}, `${compared ? `${letter(index)}: ` : ""}${data.models[index].model}`),
    html("div", { class: "faint" },
      `Sensitivity ${rate(pooled.sensitivity)} at ${rate(pooled.false_alarm_rate)} false alarms`)));
  const title = "Sensitivity against false alarms";
  return section("curve", title, html("div", { class: "panel plot" },
    svg("svg", { viewBox: "0 0 382 308", role: "img", "aria-label": title }, grid, curves,
      svg("text", { x: LEFT + WIDTH / 2, y: 302, "text-anchor": "middle" }, "Polyp-free frames with a false alarm"),
      svg("text", { transform: `translate(12 ${y(0.5)}) rotate(-90)`, "text-anchor": "middle" }, "Sensitivity")),
    html("div", {}, html("div", { class: "legend" }, legend),
      html("p", { class: "faint" }, "All sets together. The line follows the detection threshold as it falls, and " +
        "the dot is the operating point in use."))));
}

// A case has the labelled outline, and each model's outline and verdict.
function caseCard(item) {
  const ofModel = (outline, index) =>
    html("div", { class: "labelled-picture" }, picture({ ...item, outline }), html("span", {}, letter(index)));
  const several = item.outlines.length > 1;
  const pictures = item.picture && (several ? item.outlines.map(ofModel) : picture({ ...item, outline: item.outlines[0] }));
  return card({ ...item, pictures }, item.set,
    item.captions.map((caption, index) => several ? `${letter(index)}: ${caption}` : caption),
    !item.picture && "An unusable frame is never shown.");
}

function cases(id, title, items, kind) {
  const key = (line, words) => html("span", {}, swatch("picture", svg("path", { class: line, d: "M4 7H30" })), words);
  return items.length > 0 && section(id, title,
    html("div", { class: "row lead" },
      html("p", { class: "legend" }, key("labelled", "Ground truth"), key("predicted", "The model")),
      html("span", { class: "last on-screen" }, outlineSwitch())),
    paged(id, html("div", { class: `cards ${kind}` }), items, caseCard));
}

fill(main, {}, [
  header(compared ? "Comparison of two models" : "Evaluation", data.about),
  totals(),
  data.notes.map(note => html("p", { class: "notice" }, note)),
  data.tables.slice(0, 1).map(table),
  plot(),
  cases("disagreements", "Where the models disagree most", data.disagreements, "wide"),
  cases("worst", "Worst cases", data.worst, ""),
  data.tables.slice(1).map(table),
  diceBySize(),
  table(data.groups),
  messages("problems", "Not scored", data.problems, "alert"),
]);
