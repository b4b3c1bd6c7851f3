// A bag's frames over time. They are placed by when they were recorded, and named by their own stamps.

const LANE = { left: 84, right: 12, marks: 14, height: 34, space: 12, axis: 22 };
const GAP_PERIODS = 2.5; // a longer wait between two points is a gap in the recording
const TICK_PIXELS = 170;

function addSvg(parent, tag, attributes, text = "") {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.append(text);
  return element;
}

const stateOf = (point) => (point.reason ? "dropped" : point.faults.length ? "bad" : point.warnings.length ? "warned" : "served");

class Timeline {
  // `onchoose` gets a served frame's point, or a dropped one's.
  constructor(parent, bag, onchoose) {
    const { points, drops } = bag.timeline;
    this.all = [...points, ...drops].sort((a, b) => a.time - b.time || a.number - b.number);
    this.start = this.all[0].time;
    this.onchoose = onchoose;
    const rate = bag.cameras.reduce((sum, camera) => sum + camera.rate_hz, 0);
    const slowest = Math.min(...bag.cameras.map((camera) => camera.rate_hz ?? Infinity));
    this.longestStep = (GAP_PERIODS * bag.timeline.frames_a_point) / slowest || Infinity;
    this.lanes = [
      { title: "F1", key: "f1", top: 1, limit: DATA.bad_f1 },
      { title: "Objects", key: "objects" },
      { title: "ms", key: "latency_ms", limit: rate ? 1000 / rate : undefined },
    ].filter(({ key }) => points.some((point) => point[key] !== null));
    const height = LANE.marks + this.lanes.length * (LANE.height + LANE.space) + LANE.axis;
    this.svg = addSvg(parent, "svg", { class: "timeline", height, tabindex: 0, role: "slider", "aria-label": "Frames over time" });
    this.svg.onpointerdown = this.svg.onpointermove = (event) => {
      const x = event.clientX - this.svg.getBoundingClientRect().left;
      if (event.buttons === 1) this.choose(bestOf(this.all, (point) => -Math.abs(this.x(point.time) - x)));
    };
    this.svg.onkeydown = (event) => {
      const by = { ArrowLeft: -1, ArrowRight: 1, Home: -Infinity, End: Infinity }[event.key];
      if (!by) return;
      event.preventDefault();
      this.step(by);
    };
    new ResizeObserver(() => this.draw()).observe(this.svg);
  }

  x(time) {
    const span = this.all.at(-1).time - this.start;
    return LANE.left + 4 + (this.svg.clientWidth - LANE.left - LANE.right - 8) * (span ? (time - this.start) / span : 0.5);
  }

  choose(point) {
    if (point === this.chosen) return;
    this.chosen = point;
    this.svg.setAttribute("aria-valuetext", `stamp ${stampText(point.stamp)}`);
    this.placeCursor();
    this.onchoose(point);
  }

  step(by) {
    this.choose(this.all[Math.min(Math.max(this.all.indexOf(this.chosen) + by, 0), this.all.length - 1)]);
  }

  // The next frame that is bad, dropped or warned of, round the end if need be.
  nextTrouble() {
    const after = this.all.indexOf(this.chosen) + 1;
    return [...this.all.slice(after), ...this.all.slice(0, after)].find((point) => stateOf(point) !== "served");
  }

  placeCursor() {
    this.cursor?.setAttribute("x", this.x(this.chosen.time) - 1);
  }

  draw() {
    const { svg, all } = this;
    const bottom = svg.clientHeight - LANE.axis;
    svg.replaceChildren();
    all.slice(1).forEach(({ time }, index) => {
      const from = this.x(all[index].time);
      if (time - all[index].time > this.longestStep) addSvg(svg, "rect", { class: "gap", x: from, width: this.x(time) - from, height: bottom });
    });
    addSvg(svg, "text", { y: 11 }, "Frames");
    const width = Math.min(Math.max((0.6 * svg.clientWidth) / all.length, 2), 8);
    for (const state of ["served", "warned", "bad", "dropped"]) {
      for (const { time } of all.filter((point) => stateOf(point) === state)) {
        addSvg(svg, "rect", { class: state, x: this.x(time) - width / 2, width, height: LANE.marks });
      }
    }
    this.lanes.forEach((lane, index) => this.drawLane(lane, LANE.marks + (index + 1) * (LANE.height + LANE.space)));
    this.drawStamps(svg.clientHeight - 4);
    this.cursor = addSvg(svg, "rect", { class: "cursor", width: 2, height: bottom });
    this.placeCursor();
  }

  drawLane({ title, key, top, limit }, base) {
    const { svg, all } = this;
    const highest = top ?? Math.max(1, limit ?? 0, ...all.map((point) => point[key] ?? 0));
    const y = (value) => base - (LANE.height * value) / highest;
    const across = (value, name) => addSvg(svg, "path", { class: name, d: `M${LANE.left},${y(value)} H${svg.clientWidth - LANE.right}` });
    addSvg(svg, "text", { y: y(highest / 2) + 4 }, title);
    for (const value of [0, highest]) addSvg(svg, "text", { class: "small", x: LANE.left - 3, y: y(value) + 3, "text-anchor": "end" }, rounded(value));
    across(0, "axis");
    if (limit) across(limit, "limit");
    // Each point is a dot, and the line stops at a frame with no value, a drop or a gap.
    const strokes = all.map((point, index) => {
      if (isAbsent(point[key])) return "";
      const isJoined = !isAbsent(all[index - 1]?.[key]) && point.time - all[index - 1].time <= this.longestStep;
      return [isJoined, `${this.x(point.time)},${y(point[key])}`];
    }).filter(Boolean);
    addSvg(svg, "path", { class: "line", d: strokes.map(([isJoined, place]) => (isJoined ? "L" : "M") + place).join("") });
    addSvg(svg, "path", { class: "dots", "stroke-width": strokes.length > 200 ? 2 : 5, d: strokes.map(([, place]) => `M${place}h0`).join("") });
  }

  drawStamps(y) {
    let free = 0;
    for (const { time, stamp } of this.all.filter((point) => point.stamp !== null)) {
      const [x, text] = [this.x(time), stampText(stamp)];
      if (x < free || (free && x + 7 * text.length > this.svg.clientWidth)) continue;
      addSvg(this.svg, "path", { class: "axis", d: `M${x},${y - 18} v18` });
      addSvg(this.svg, "text", { x: x + 3, y }, text);
      free = x + TICK_PIXELS;
    }
    addSvg(this.svg, "text", { y }, "Stamp");
  }
}
