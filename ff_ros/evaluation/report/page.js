"use strict";

const HEADINGS = {
  f1_5mm: "F1 at 5 mm", f1_10mm: "F1 at 10 mm", chamfer_mm: "Chamfer, mm", f1: "F1", count: "checks",
  completed: "ff_ros", observed: "observed points only", hull: "convex hull", p95: "95th percentile",
};
const COLORS = { measured: [50, 110, 200], guessed: [255, 150, 40], reference: [70, 160, 90] };
const PANEL = 300;

// Everything goes in as text: topic names and messages come from the bag.
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function addTable(parent, rows) {
  const columns = [...new Set(Object.values(rows).flatMap(Object.keys))];
  const table = add(parent, "table");
  const head = add(table, "tr");
  for (const name of ["", ...columns]) add(head, "th", HEADINGS[name] ?? name);
  for (const [name, figures] of Object.entries(rows)) {
    const row = add(table, "tr");
    add(row, "td", HEADINGS[name] ?? name);
    for (const column of columns) add(row, "td", figures[column] ?? "");
  }
}

function addSection(parent, title, rows, about, otherwise) {
  add(parent, "h3", title);
  const present = Object.keys(rows).length > 0;
  add(parent, "p", present ? about : otherwise);
  if (present) addTable(parent, rows);
}

function asRows(values, column) {
  return Object.fromEntries(Object.entries(values).map(([name, value]) => [name, { [column]: String(value) }]));
}

function draw(canvas, shown, panels, yaw, pitch) {
  const context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  panels.forEach(([caption, layers], panel) => {
    const dots = [];
    for (const layer of layers) {
      const values = shown[layer];
      for (let n = 0; n < values.length; n += 3) {
        const x = values[n] * Math.cos(yaw) - values[n + 1] * Math.sin(yaw);
        const y = values[n] * Math.sin(yaw) + values[n + 1] * Math.cos(yaw);
        const z = values[n + 2];
        dots.push([x, y * Math.sin(pitch) + z * Math.cos(pitch), y * Math.cos(pitch) - z * Math.sin(pitch), layer]);
      }
    }
    for (const [x, up, away, layer] of dots.sort((a, b) => b[2] - a[2])) {
      context.fillStyle = `rgb(${COLORS[layer].map((value) => Math.round(value * (0.8 - away / 1400)))})`;
      context.fillRect(PANEL * (panel + 0.5 + x / 1150), PANEL * (0.53 - up / 1150), 4, 4);
    }
    context.fillStyle = "#222";
    context.font = "14px sans-serif";
    context.fillText(caption, PANEL * panel + 8, 18);
  });
}

function addCase(parent, shown) {
  const figure = add(parent, "figure");
  add(figure, "figcaption", shown.title);
  const panels = [["Before", ["measured"]], ["After (orange is inferred)", ["measured", "guessed"]]];
  if (shown.reference.length) panels.push(["Checked against", ["reference"]]);
  const canvas = Object.assign(add(figure, "canvas"), { width: PANEL * panels.length, height: PANEL });
  let yaw = 0.7, pitch = 0.5;
  canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
  canvas.onpointermove = (event) => {
    if (!event.buttons) return;
    yaw += event.movementX / 100;
    pitch += event.movementY / 100;
    draw(canvas, shown, panels, yaw, pitch);
  };
  draw(canvas, shown, panels, yaw, pitch);
}

function addCompletion(section, bag) {
  const { served, recorded, dropped } = bag.frames;
  add(section, "p", `${served} of ${recorded} frames served, ${dropped} dropped; ${bag.objects_per_frame} objects a frame.`);
  addSection(section, "Against the true shapes", bag.accuracy,
    "Means over each true object in each frame that shows it.", "No ground truth: supply it with --truth.");
  addSection(section, "Against later views", bag.later_views,
    "Precision: the share that a later view confirmed rather than saw through. Recall: the share of newly measured surface that was predicted within 10 mm.",
    "This needs a camera that moves 25 degrees round an object, and its pose on /tf.");
  addSection(section, "Latency, ms", bag.latency_ms, bag.hardware, "No frame was served.");
  addSection(section, "Dropped frames", asRows(bag.drops, "frames"), "", "None.");
  if (bag.cases.length) {
    add(section, "h3", "Worst cases");
    add(section, "p", "Drag to turn.");
    for (const shown of bag.cases) addCase(section, shown);
  }
}

for (const bag of JSON.parse(document.getElementById("data").textContent)) {
  const section = add(document.body, "section");
  add(section, "h2", bag.name);
  for (const note of [bag.error ?? [], bag.notes ?? []].flat()) add(section, "p", note, "fault");
  if (bag.frames) addCompletion(section, bag);
  if (bag.assembly) addSection(section, "Assembly", bag.assembly, "Means over each distinct set of fragments.", "Nothing was assembled.");
  if (bag.settings) {
    const details = add(section, "details");
    add(details, "summary", "Topics and settings");
    addTable(details, asRows({ ...bag.topics, ...bag.settings }, "value"));
  }
}
