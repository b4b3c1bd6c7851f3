const HEADINGS = {
  f1_5mm: "F1 at 5 mm", f1_10mm: "F1 at 10 mm", chamfer_mm: "Chamfer, mm", f1: "F1", count: "checks",
  completed: "ff_ros", observed: "observed points only", hull: "convex hull", p95: "95th percentile",
  latency_ms: "Latency, ms", objects: "Objects",
};
const PANEL = 300;
const PLOT = { width: 420, height: 170, left: 46, right: 10, top: 10, bottom: 24 };
const heading = (name) => HEADINGS[name] ?? name.replaceAll("_", " ");

function addTable(parent, rows, title = heading) {
  const columns = [...new Set(Object.values(rows).flatMap(Object.keys))];
  const table = add(parent, "table");
  const head = add(table, "tr");
  for (const name of ["", ...columns]) add(head, "th", heading(name));
  for (const [name, figures] of Object.entries(rows)) {
    const row = add(table, "tr");
    add(row, "td", title(name));
    for (const column of columns) add(row, "td", rounded(figures[column]));
  }
}

function addSection(parent, title, rows, about, otherwise) {
  add(parent, "h3", title);
  const present = Object.keys(rows).length > 0;
  add(parent, "p", present ? about : otherwise);
  if (present) addTable(parent, rows);
}

function addValues(parent, values, column) {
  const rows = Object.entries(values).map(([name, value]) => [name, { [column]: String(value) }]);
  addTable(parent, Object.fromEntries(rows), String);
}

function addFigure(parent, caption) {
  const figure = add(parent, "figure");
  add(figure, "figcaption", caption);
  return figure;
}

function addViewer(parent, caption, width, height) {
  const viewer = new Viewer(addFigure(parent, caption), "m");
  Object.assign(viewer.canvas.style, { width: `${width}px`, height: `${height}px` });
  return viewer;
}

function addScene(parent, scene) {
  const row = add(parent, "div", "", "row");
  const image = add(addFigure(row, "The camera's image"), "img");
  Object.assign(image, { src: scene.image, alt: "The frame that the shapes come from", style: "max-width: 100%" });
  const viewer = addViewer(row, "Completed shapes, from the side; pale is inferred. Drag to turn; click, then scroll to zoom.", 620, 440);
  viewer.show(scene.objects.map(({ shape, label }) => ({ shape: unpack(shape), label })));
  viewer.frame(viewer.items, scene.turn);
}

function addCase(parent, shown, turn) {
  const figure = addFigure(parent, shown.title);
  const row = add(figure, "div", "", "row");
  const panels = Object.entries(shown.panels).map(([caption, shape]) => {
    return [addViewer(row, caption, PANEL, PANEL), { shape: unpack(shape) }];
  });
  for (const [viewer, item] of panels) {
    viewer.linked = panels.map(([each]) => each);
    viewer.show([item]);
    viewer.frame(panels.map(([, each]) => each), turn);
  }
}

function addPlot(parent, name, seconds, values) {
  const svg = (into, tag, attributes, text = "") => {
    const element = into.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
    for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
    element.append(text);
    return element;
  };
  const known = seconds.map((time, n) => [time, values[n]]).filter(([, value]) => value !== null);
  if (known.length < 2) return;
  const { width, height, left, right, top, bottom } = PLOT;
  const highest = name.startsWith("f1") ? 1 : known.reduce((most, [, value]) => Math.max(most, value), 0) || 1;
  const end = seconds.reduce((most, time) => Math.max(most, time), 0) || 1;
  const x = (time) => left + ((width - left - right) * time) / end;
  const y = (value) => height - bottom - ((height - top - bottom) * value) / highest;
  const plot = svg(addFigure(parent, heading(name)), "svg", { width, height, "font-size": 12, role: "img" });
  svg(plot, "path", { d: `M${left},${top} V${y(0)} H${x(end)}`, fill: "none", stroke: "#999" });
  const points = known.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
  svg(plot, "polyline", { points, fill: "none", stroke: "#26a", "stroke-width": 1.5 });
  for (const value of [0, highest]) svg(plot, "text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, rounded(value));
  svg(plot, "text", { x: x(end), y: height - 6, "text-anchor": "end" }, `${rounded(end)} s`);
}

function addCompletion(section, bag) {
  const { served, recorded, dropped } = bag.frames;
  add(section, "p", `${served} of ${recorded} frames served, ${dropped} dropped. Objects a frame: ${rounded(bag.objects_per_frame)}.`);
  const { seconds, ...series } = bag.timeline;
  const plots = add(section, "div", "", "row");
  for (const [name, values] of Object.entries(series)) addPlot(plots, name, seconds, values);
  addSection(section, "Against the true shapes", bag.accuracy,
    "Means over each true object in each frame that shows it.", "No ground truth: supply it with --truth.");
  if (Object.keys(bag.tracking ?? {}).length) addSection(section, "Tracking", bag.tracking, "Counts over the whole recording.");
  addSection(section, "Against later views", bag.later_views,
    "Precision: the share that a later view confirmed rather than saw through. Recall: the share of newly measured surface that was predicted within 10 mm.",
    "This needs a camera that moves 25 degrees round an object, and its pose on /tf.");
  addSection(section, "Latency, ms", bag.latency_ms, bag.hardware, "No frame was served.");
  if (dropped) {
    add(section, "h3", "Dropped frames");
    addValues(section, bag.drops, "frames");
  }
  add(section, "h3", "Worst cases");
  if (!bag.cases.length) add(section, "p", `No object scored below ${bag.bad_below}.`);
  for (const shown of bag.cases) addCase(section, shown, bag.scene.turn);
}

for (const bag of DATA) {
  const section = add(document.body, "section");
  add(section, "h2", bag.name);
  add(section, "p", bag.verdict, "verdict");
  if (bag.scene) addScene(section, bag.scene);
  for (const note of bag.notes ?? []) add(section, "p", note, "fault");
  if (bag.frames) addCompletion(section, bag);
  if (bag.assembly) addSection(section, "Assembly", bag.assembly, "Means over each distinct set of fragments.", "Nothing was assembled.");
  if (bag.settings) {
    const details = add(section, "details");
    add(details, "summary", "Topics and settings");
    addValues(details, { ...bag.topics, ...bag.settings }, "value");
  }
}
