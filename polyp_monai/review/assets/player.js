async function ask(path, options) {
  const answer = await fetch(path, options).catch(error => {
    throw error.name === "AbortError" ? error : new Error("The server does not answer. Start `polyp-monai review` again.");
  });
  if (answer.ok) return answer;
  const { detail } = await answer.json().catch(() => ({}));
  throw new Error(detail ?? `The server answered ${answer.status}.`);
}
const askJson = async (path, options) => (await ask(path, options)).json();

async function* jsonLines(answer) {
  const reader = answer.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let part = await reader.read(); !part.done; part = await reader.read()) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    for (const line of lines) yield JSON.parse(line);
  }
}

// A button that names the key which does the same.
const keyed = (label, key, attributes) =>
  html("button", { "aria-keyshortcuts": key, ...attributes },
    html("span", {}, label), html("kbd", { "aria-hidden": "true" }, key));

// Shows one finding: its best frame, or its clip. The clip comes as single pictures, because a browser plays few of
// the formats that recorders write, and so that each outline belongs to exactly the picture under it.
class Player {
  constructor() {
    this.screen = screen();
    this.playButton = keyed("Play", "P", { id: "play", click: () => this.toggle() });
    this.slider = html("input", { type: "range", "aria-label": "Position in the clip", min: 0, step: 1,
      input: () => this.go(this.slider.valueAsNumber) });
    this.time = html("span", { id: "time", class: "faint" });
    this.transport = html("div", { class: "transport" }, this.playButton, this.slider, this.time,
      keyed("Best frame", "B", { id: "best", click: () => this.showBest() }));
    this.note = html("p", { class: "notice faint", role: "status" });
  }

  async open(finding) {
    this.requests?.abort();
    this.requests = new AbortController();
    this.pause();
    Object.assign(this, { finding, best: null, frames: [], index: -1, loading: false, asked: false });
    this.screen.clear();
    this.transport.hidden = !finding.times;
    this.note.textContent = "";
    this.showPosition();
    await this.guarded(async signal => {
      for (const quality of ["preview", "picture"]) {
        const item = await askJson(`findings/${finding.key}/${quality}`, { signal });
        signal.throwIfAborted();
        if (item.note) throw new Error(`${item.note} Until then, only the stored picture can be shown.`);
        this.best = item;
        if (this.index < 0) await this.show(item);
        await new Promise(resume => setTimeout(resume, 120));  // whoever is only passing through needs no sharper one
      }
    });
  }

  async guarded(work) {
    const { signal } = this.requests;
    try {
      await work(signal);
    } catch (error) {
      if (!signal.aborted) this.note.textContent = error.message;
    }
  }

  async load() {
    if (this.asked) return;
    const frames = this.frames;
    this.asked = this.loading = true;
    await this.guarded(async signal => {
      for await (const frame of jsonLines(await ask(`findings/${this.finding.key}/clip`, { signal }))) {
        signal.throwIfAborted();
        if (frame.note) throw new Error(frame.note);
        frames.push(frame);
        this.showPosition();
      }
    });
    if (frames !== this.frames) return;
    this.loading = false;
    this.asked = frames.length > 0;
    this.showPosition();
  }

  show(item) {
    this.showPosition();
    return this.screen.show({ ...item, name: this.finding.title });
  }

  showPosition() {
    const frame = this.frames[this.index];
    this.slider.max = Math.max(this.frames.length - 1, 0);
    this.slider.value = Math.max(this.index, 0);
    this.slider.disabled = this.frames.length === 0;
    this.time.textContent = frame ? clock(frame.time) : this.loading ? "Loading" : "";
    this.slider.setAttribute("aria-valuetext", this.time.textContent);
  }

  showBest() {
    this.pause();
    this.index = -1;
    if (this.best) this.show(this.best);
  }

  go(index) {
    this.pause();
    if (this.frames.length === 0) return;
    this.index = Math.max(Math.min(index, this.frames.length - 1), 0);
    this.show(this.frames[this.index]);
  }

  toggle() {
    if (this.playing) this.pause();
    else this.play(this.index === this.frames.length - 1 && !this.loading);
  }

  pause() {
    cancelAnimationFrame(this.playing);
    this.playing = null;
    this.playButton.firstChild.textContent = "Play";
  }

  // The clock stands still while the next frame has not arrived.
  play(fromStart) {
    if (!this.finding.times) return;
    this.pause();
    this.load();
    if (fromStart) this.index = -1;
    this.showPosition();
    this.playButton.firstChild.textContent = "Pause";
    let position = this.frames[this.index]?.time;
    let before;
    const tick = now => {
      if (this.index < this.frames.length - 1) {
        position = (position ?? this.frames[0].time) + Math.min(now - (before ?? now), 200) / 1000;
        const due = this.frames.findLastIndex(frame => frame.time <= position);
        if (due > this.index) this.show(this.frames[this.index = due]);
      } else if (!this.loading) {
        return this.pause();
      }
      before = now;
      this.playing = requestAnimationFrame(tick);
    };
    this.playing = requestAnimationFrame(tick);
  }
}
