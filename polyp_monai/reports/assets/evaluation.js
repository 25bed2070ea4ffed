function table(title, columns, rows) {
  return html("section", {}, html("h2", {}, title), html("div", { class: "scroll" }, html("table", {},
    html("tr", {}, columns.map(column => html("th", {}, column))),
    rows.map(row => html("tr", {}, row.map(cell => html("td", {}, cell)))))));
}

const SIZES = { small: "under 2% of the frame", medium: "2% to 10%", large: "over 10%" };
const bars = Object.entries(data.sets).flatMap(([name, set]) => Object.entries(SIZES)
  .filter(([size]) => set.by_size[size].polyps)
  .map(([size, label]) => {
    const { dice, polyps } = set.by_size[size];
    const bar = html("div", { class: "track" }, html("div", { class: "bar", style: `width: ${100 * dice}%` }));
    return [name, label, String(polyps), dice.toFixed(3), bar];
  }));

const worst = item => html("figure", {},
  html("div", { class: "pair" }, picture(item, item.labelled, "labelled"), picture(item, item.predicted)),
  html("figcaption", {}, html("strong", {}, item.name), html("div", {}, `${item.set}: ${item.note}`)));

fill(main, {}, [
  html("h1", {}, "Evaluation"),
  html("p", { class: "faint" }, `Model: ${data.model}`),
  messages("Not scored", data.problems, "alert"),
  data.tables.map(one => table(one.title, one.columns, one.rows)),
  bars.length > 0 && table("Dice by polyp size", ["set", "size", "polyps", "Dice", "0 to 1"], bars),
  data.worst.length > 0 && html("section", { id: "worst" }, html("h2", {}, "Worst cases"),
    html("div", { class: "controls" }, outlineSwitch(), html("span", {}, "Left, blue: ground truth. Right, green: the model.")),
    html("p", {}), paged(html("div", { class: "cards wide" }), data.worst, worst)),
]);
