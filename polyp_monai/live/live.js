// Asks for each frame once the last is drawn, so a slow browser skips frames and never falls behind.
const view = screen();
const signal = html("p", { id: "signal", role: "status" }, "Starting.");
const trouble = html("p", { class: "alert", role: "alert", hidden: "" });
const figures = html("div", {});
const cards = html("div", { class: "cards" });
const none = html("p", { class: "faint" }, "None so far.");
const known = new Map();

fill(main, {}, [
  header("Live", { Source: data.source, Model: data.model }),
  trouble,
  html("div", { class: "live" },
    html("div", {}, html("div", { class: "row" }, signal, outlineSwitch()), view.node),
    html("div", {}, figures, section("findings", "Findings", none, cards))),
]);

const milliseconds = seconds => (seconds === null ? "–" : `${Math.round(1000 * seconds)} ms`);

function say(kind, text) {
  signal.className = kind;
  if (signal.textContent !== text) signal.textContent = text;
}

function sayWhatIsSeen(frame) {
  if (frame.reason) say("unusable", `Unusable picture: ${frame.reason}`);
  else if (!frame.in_view.length) say("on", "Signal on. No polyp in view.");
  else say("polyp", frame.in_view[0] ? `In view: finding ${frame.in_view.join(", ")}` : "Polyp in view");
}

async function ask(address) {
  const response = await fetch(address, { signal: AbortSignal.timeout(3000) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function showFindings(times) {
  for (const [number, [best, first, last]] of Object.entries(times)) {
    let entry = known.get(number);
    if (entry?.best !== best) {
      const item = await ask(`finding?number=${number}`);
      const when = html("span", {});
      const node = card(item, when, `Confidence ${item.confidence.toFixed(2)}`);
      if (entry) entry.node.replaceWith(node);
      else cards.prepend(node);
      known.set(number, entry = { best, node, when });
    }
    entry.when.textContent = span(first, last);
  }
  none.hidden = known.size > 0;
}

async function watch() {
  let after = 0;
  let time = 0;
  for (;;) {
    try {
      const state = await ask(`frame?after=${after}`);
      after = state.frame?.count ?? after;
      if (state.signal !== "on") {
        view.clear();  // a picture that stays would pass for a live one
        say("lost", state.message);
      } else if (state.frame) {
        await view.show(state.frame);
        sayWhatIsSeen(state.frame);
        time = state.frame.time;
      }
      trouble.hidden = !state.failures.length;
      trouble.textContent = state.failures.join(" ");
      const on = state.signal === "on";
      refill(figures, tiles([
        [milliseconds(on ? state.delay : null), "delay"],
        [milliseconds(on ? state.delay_95 : null), "95th percentile"],
        [state.received ? percent(state.segmented / state.received) : "–", "of frames examined"],
        [clock(time), "elapsed"],
      ]));
      await showFindings(state.finding_times);
    } catch {
      view.clear();
      refill(figures);
      say("lost", "polyp-monai has stopped or does not answer. Nothing is being examined.");
      await new Promise(done => setTimeout(done, 1000));
      // Another session on this port has findings of its own.
      if (await ask("status").catch(() => false)) location.reload();
    }
  }
}
watch();
