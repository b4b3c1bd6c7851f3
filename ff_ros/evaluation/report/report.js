// The page: an overview if there are several bags, and then each bag, from its verdict down to its settings.

const LEVELS = ["good", "not checked", "doubtful", "poor"];
const PACE = { true: "keeps up", false: "too slow", null: "rate unknown" };
const paceClass = ({ keeps_up }) => ({ true: "good", false: "doubtful", null: "not-checked" })[keeps_up];
const changeClass = (change) => ({ better: "good", worse: "poor" })[change] ?? "not-checked";
const f1Of = (bag, method) => bag.accuracy?.[method]?.f1_10mm ?? bag.later_views?.[method]?.f1;

function addPart(parent, title) {
  const part = add(parent, "div", "", "part");
  add(part, "h3", title);
  return part;
}

// A word in colour, and the element beside it for its reasons.
function addJudgement(parent, subject, word, className) {
  add(parent, "span", subject, "subject");
  add(parent, "strong", word, `badge ${className}`);
  return add(parent, "div");
}

function addVerdict(parent, bag) {
  const card = add(parent, "div", "", `verdict ${classOf(bag.verdict.level)}`);
  const reasons = add(addJudgement(card, "Results", bag.verdict.level, classOf(bag.verdict.level)), "ul");
  for (const { level, text } of bag.verdict.reasons) Object.assign(add(reasons, "li", text, classOf(level)), { title: level });
  if (bag.pace) addJudgement(card, "Speed", PACE[bag.pace.keeps_up], paceClass(bag.pace)).append(bag.pace.text);
  if (!bag.baseline) return;
  const { change, figures } = bag.baseline;
  const named = (word) => figures.filter((row) => row.change === word).map((row) => row.figure).join("; ");
  const text = [["Worse", named("worse")], ["Better", named("better")]].filter(([, names]) => names).map((part) => `${part.join(": ")}.`);
  addJudgement(card, "Baseline", change, changeClass(change)).append(text.join(" ") || "No figure has changed much.");
}

function addComparison(parent, { bag, figures, settings }) {
  const part = addPart(parent, `Against the baseline's ${bag}`);
  addTable(part, COLUMNS.comparison, figures).forEach((line, index) => line.classList.add(figures[index].change || "same"));
  const changes = Object.entries(settings).map(([name, values]) => `${name} from ${values.map((value) => JSON.stringify(value)).join(" to ")}`);
  add(part, "p", changes.length ? `Settings that changed: ${changes.join("; ")}.` : "No setting has changed.");
}

// Returns a function that shows an object at its worst.
function addFrames(parent, bag) {
  const { points, pictures, frames_a_point } = bag.timeline;
  const [plot, bar] = [add(parent, "div"), add(parent, "div", "", "key bar")];
  const panel = new FramePanel(parent, bag.timeline);
  const timeline = new Timeline(plot, bag, (point) => panel.show(point, timeline.start));
  const choose = ({ number }) => timeline.choose(points.find((point) => point.number === number));
  const worst = bestOf(pictures, ({ faults, f1, objects }) => faults.length - (f1 ?? 1) / 2 + 1e-6 * objects);
  const addButton = (text, onclick, disabled) => Object.assign(add(bar, "button", text), { onclick, disabled });
  addButton("Previous", () => timeline.step(-1));
  addButton("Next", () => timeline.step(1));
  addButton("Next fault", () => timeline.choose(timeline.nextTrouble()), !timeline.nextTrouble());
  addButton("Worst frame", () => choose(worst), !worst);
  const states = { served: "served", warned: "warning", bad: "bad shape, missed object or changed id", dropped: "dropped", gap: "nothing recorded" };
  for (const [state, text] of Object.entries(states)) addSwatch(bar, text, "", state);
  add(bar, "span", "Dashed lines: a bad F1, and the camera's period.");
  if (frames_a_point > 1) add(bar, "span", `Each point is the worst of ${frames_a_point} frames.`);
  if (worst) choose(worst);
  else timeline.step(1);
  return (id) => {
    const f1In = (picture) => picture.shapes.find((shape) => shape.id === id)?.f1;
    const picture = bestOf(pictures.filter((shown) => f1In(shown) !== undefined), (shown) => -(f1In(shown) ?? 2));
    return picture && (() => {
      choose(picture);
      plot.scrollIntoView();
    });
  };
}

function addObjects(parent, bag, showing) {
  if (bag.true_objects.length) {
    const lines = addTable(addPart(parent, "True objects"), COLUMNS.true_objects, bag.true_objects);
    bag.true_objects.forEach(({ f1 }, index) => lines[index].classList.toggle("worse", f1 !== null && f1 < DATA.bad_f1));
  }
  if (!bag.objects.length) return;
  const part = addPart(parent, bag.objects.length < bag.steadiness.ids ? `The ${bag.objects.length} worst objects` : "Objects");
  part.classList.add("wide");
  addTable(part, COLUMNS.objects, bag.objects).forEach((line, index) => {
    const { id, f1 } = bag.objects[index];
    const [cell, onclick] = [line.firstChild, showing(id)];
    line.classList.toggle("worse", f1 !== null && f1 < DATA.bad_f1);
    if (onclick) cell.replaceChildren(Object.assign(add(cell, "button", cell.textContent), { onclick, title: "Show it at its worst" }));
  });
}

function addScores(parent, bag) {
  const rowsOf = (scores, methods) => namedRows(scores).filter(({ name }) => methods.includes(name));
  if (bag.accuracy.completed) addTable(addPart(parent, "Against the true shapes"), COLUMNS.accuracy, rowsOf(bag.accuracy, Object.keys(METHODS)));
  if (bag.later_views.completed) {
    const part = addPart(parent, "Against later views");
    addTable(part, COLUMNS.later_views, rowsOf(bag.later_views, ["completed", "hull"]));
    add(part, "p", "This cannot check undersides, or notice an object that was never found.", "meanings");
  }
  const steadiness = STEADINESS.map(([title, meaning, valueOf]) => [title, valueOf(bag), meaning]);
  addValues(addPart(parent, "Ids and jitter"), steadiness.filter(([, value]) => !isAbsent(value)));
}

function addLatency(parent, bag) {
  const part = addPart(parent, "Time for a frame");
  const [total, ...stages] = namedRows(bag.latency_ms).sort((a, b) => (b.name === "total") - (a.name === "total") || b.mean - a.mean);
  addTable(part, COLUMNS.latency, [...stages, total]).slice(0, -1).forEach((line, index) => {
    const width = percent(stages[index].mean / total.mean);
    line.style.background = `linear-gradient(to right, #cfe0f5 ${width}, transparent ${width})`;
  });
  add(part, "p", `On ${bag.hardware}. The slowest stage comes first, and its bar is its part of the total.`, "meanings");
}

function addCounts(parent, title, counts) {
  const rows = Object.entries(counts ?? {}).map(([text, count]) => [`${count} frame${count === 1 ? "" : "s"}`, text]);
  if (rows.length) addValues(addPart(parent, title), rows);
}

function addBag(bag, index) {
  const section = Object.assign(add(document.body, "section"), { id: `bag-${index}` });
  const heading = add(section, "header");
  add(heading, "h2", bag.name);
  if (bag.frames) add(heading, "span", `${bag.frames.served} of ${bag.frames.recorded} frames served`);
  addVerdict(section, bag);
  const showing = bag.timeline && addFrames(section, bag);
  const parts = add(section, "div", "", "parts");
  if (bag.baseline) addComparison(parts, bag.baseline);
  if (bag.frames?.served) {
    addObjects(parts, bag, showing);
    addScores(parts, bag);
    addLatency(parts, bag);
  }
  if (bag.assembly?.assembled) addTable(addPart(parts, "Assembly"), COLUMNS.assembly, [bag.assembly.assembled]);
  addCounts(parts, "Why frames were dropped", bag.drops);
  addCounts(parts, "Why the truth could not be used", bag.truth?.unscored);
  addCounts(parts, "Why the target had no grasp", bag.grasps?.why_none);
  if (bag.notes?.length) {
    const part = addPart(parts, "Notes");
    for (const note of bag.notes) add(part, "p", note);
  }
  if (bag.settings) {
    const details = add(section, "details");
    add(details, "summary", "Topics and settings");
    addValues(details, Object.entries({ ...bag.topics, ...bag.settings }).map(([name, value]) => [name, String(value)]));
  }
}

function addOverview(bags) {
  const section = add(document.body, "section", "", "overview");
  const worstFirst = [...bags].sort((a, b) => LEVELS.indexOf(b.verdict.level) - LEVELS.indexOf(a.verdict.level));
  const lines = addTable(section, [
    ["Bag", "", (bag) => bag.name],
    ["Results", "", (bag) => bag.verdict.level],
    ["Why", "", (bag) => bag.verdict.reasons[0].text],
    ["F1", "From 0 to 1: how well the shapes match the truth, or else later views, within 10 mm.", (bag) => score(f1Of(bag, "completed"))],
    ["Hull's F1", "The same for the convex hull of the measured points.", (bag) => score(f1Of(bag, "hull"))],
    ["Dropped", "Frames that could not be served.", (bag) => bag.frames && `${bag.frames.dropped} of ${bag.frames.recorded}`],
    ["Speed", "Whether this machine keeps up with the camera.", (bag) => bag.pace && PACE[bag.pace.keeps_up]],
    ["Baseline", "The change since the earlier metrics.json.", (bag) => bag.baseline?.change],
  ], worstFirst);
  lines.forEach(({ children: [name, level] }, index) => {
    const bag = worstFirst[index];
    name.replaceChildren(Object.assign(add(name, "a", bag.name), { href: `#bag-${bags.indexOf(bag)}` }));
    level.replaceChildren(add(level, "strong", bag.verdict.level, `badge ${classOf(bag.verdict.level)}`));
  });
}

if (DATA.bags.length > 1) addOverview(DATA.bags);
DATA.bags.forEach(addBag);
