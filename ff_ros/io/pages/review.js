const PIECES = new Map(DATA.pieces.map((piece) => [piece.name, { ...piece, shape: unpack(piece.shape) }]));
const GROUPS = DATA.groups.map((names) => names.map((name) => PIECES.get(name)));
const SEAM_COLOR = [255, 225, 0];
const FAINT_COLOR = [120, 120, 120];
const MOST_NAMES = 30;
const OVERVIEW_TURN = rotation(0, -0.5);

const leastSureFirst = [...DATA.joins].sort((a, b) => a.confidence - b.confidence);
const listed = [...DATA.joins, ...DATA.guesses].flatMap((join) => [join, ...join.alternatives]);
const given = [...DATA.joins.filter((join) => join.pinned).map((join) => ({ ...join, rejected: false })), ...DATA.rejected];
const decisions = new Decisions(given, update);
let tab = DATA.guesses.length ? "Guesses" : "Joins";
let selected = {}; // a `join`, a `piece` or a `group`; with none, all is shown

const titleOf = (join) => `${join.source} on ${join.target}`;
const nameOfGroup = (group) => (GROUPS[group].length > 1 ? `Group ${group}` : "Loose");
const confidenceOf = (join) => (Math.floor(join.confidence * 1000) / 1000).toFixed(3);
const wordFor = (decision) => (!decision ? "" : decision.rejected ? "rejected" : "accepted");
const asListed = (decision) => listed.find((join) => isSameJoin(join, decision)) ?? decision;

function addButton(parent, text, onclick, properties = {}) {
  return Object.assign(add(parent, "button", text), { onclick, ...properties });
}

function addControl(parent, text, properties) {
  const label = add(parent, "label");
  const input = Object.assign(add(label, "input"), properties, { oninput: () => showScene(false) });
  label.append(` ${text}`);
  return input;
}

// The scene

const seams = new Map(); // from a join to the marks on its two pieces

function marksOf(join) {
  if (!seams.has(join)) {
    const [source, target] = [PIECES.get(join.source), PIECES.get(join.target)];
    const sides = [[source, target, join.target_from_source], [target, source, inverse(join.target_from_source)]];
    seams.set(join, sides.map(([piece, other, pose]) => markOf(piece, touchingPoints(piece, other, pose))));
  }
  return seams.get(join);
}

// The pose of each piece that is shown. A join's source goes where that join puts it, and a guess brings its group.
function posesShown() {
  const { join, piece, group } = selected;
  const inPlace = (pieces) => new Map(pieces.map((member) => [member, member.pose]));
  if (!join) return inPlace(GROUPS[piece?.group ?? group] ?? [...PIECES.values()]);
  const [source, target] = [PIECES.get(join.source), PIECES.get(join.target)];
  const poses = inPlace(GROUPS[target.group]);
  const motion = compose(compose(target.pose, join.target_from_source), inverse(source.pose));
  for (const member of source.group === target.group ? [source] : GROUPS[source.group]) {
    poses.set(member, compose(motion, member.pose));
  }
  return poses;
}

// An overview of many pieces names their groups.
function labelOf(piece) {
  const members = GROUPS[piece.group];
  if (members.length === 1) return `${piece.name} (loose)`;
  if (Object.keys(selected).length || GROUPS.length === 1 || PIECES.size <= MOST_NAMES) return piece.name;
  return piece === members[0] ? nameOfGroup(piece.group) : "";
}

function showScene(reframe) {
  const { join } = selected;
  const poses = posesShown();
  const chosen = join ? [PIECES.get(join.source), PIECES.get(join.target)] : [];
  const centres = new Map([...poses].map(([piece, pose]) => [piece, move(pose, piece.shape.centre)]));
  const middleOf = (piece) => mean((join ? chosen : GROUPS[piece.group]).map((member) => centres.get(member)));
  const items = new Map([...poses].map(([piece, pose]) => {
    const faint = Boolean(join) && !chosen.includes(piece);
    const own = scanColors.checked && piece.has_colors ? null : piece.color;
    const color = faint ? FAINT_COLOR : piece === selected.piece ? SEAM_COLOR : own;
    const label = names.checked ? labelOf(piece) : "";
    const opening = scaled(plus(centres.get(piece), middleOf(piece), -1), apart.valueAsNumber);
    return [piece, { piece, shape: piece.shape, pose: shifted(pose, opening), color, faint, label }];
  }));
  const pair = chosen.map((piece) => items.get(piece));
  const marks = pair.map((item, side) => ({ ...item, shape: marksOf(join)[side], color: SEAM_COLOR, label: "" }));
  const all = [...items.values()].filter((item) => others.checked || !item.faint);
  viewer.show([...all, ...(seam.checked ? marks : [])]);
  if (reframe) viewer.frame(join ? pair : all, join ? turnToSeam(pair, marks) : OVERVIEW_TURN);
}

// A piece that is picked in the group already shown leaves the view as it is.
function select(selection) {
  const groupShown = ({ piece, group }) => piece?.group ?? group;
  const reframe = !selection.piece || groupShown(selection) !== groupShown(selected);
  selected = selection;
  showScene(reframe);
  update();
  list.querySelector("[aria-selected=true]")?.scrollIntoView({ block: "nearest" });
}

// The lists. A row is { text, figure, state, selection }.

function joinRow(join, all) {
  const state = wordFor(all.find((decision) => isSameJoin(decision, join)));
  return { text: titleOf(join), figure: "confidence" in join ? confidenceOf(join) : "", state, selection: { join } };
}

function pieceRows(members, group) {
  const rows = members.map((piece) => ({ text: piece.name, state: members.length > 1 ? "" : "loose", selection: { piece }, indented: members.length > 1 }));
  return members.length > 1 ? [{ text: nameOfGroup(group), figure: `${members.length} pieces`, selection: { group } }, ...rows] : rows;
}

const TABS = {
  Guesses: { about: "Not sure enough to join. The likeliest first.", rows: (all) => DATA.guesses.map((join) => joinRow(join, all)) },
  Joins: { about: "These make the groups. The least sure first.", rows: (all) => leastSureFirst.map((join) => joinRow(join, all)) },
  Pieces: { about: "The groups, and then the pieces that are joined to nothing.", rows: () => GROUPS.flatMap(pieceRows) },
  Decisions: { about: "All that pins.json will hold.", rows: (all) => all.map((decision) => joinRow(asListed(decision), all)) },
};

const isSelected = (selection) => ["join", "piece", "group"].every((key) => selection[key] === selected[key]);
const rowsShown = () => TABS[tab].rows(decisions.all).filter(({ text }) => text.toLowerCase().includes(filter.value.toLowerCase()));

function addRow(parent, { text, figure, state, selection, indented }, tag = "div") {
  const row = add(parent, tag, "", `entry ${state ?? ""} ${indented ? "indented" : ""}`);
  for (const part of [text, state, figure]) add(row, "span", part);
  return Object.assign(row, { onclick: () => select(selection) });
}

function showList(all) {
  const counts = { Guesses: DATA.guesses.length, Joins: DATA.joins.length, Pieces: PIECES.size, Decisions: all.length };
  for (const [name, button] of tabButtons) Object.assign(button, { textContent: `${name} ${counts[name]}`, ariaPressed: name === tab });
  about.textContent = TABS[tab].about;
  list.replaceChildren();
  list.removeAttribute("aria-activedescendant");
  for (const row of rowsShown()) {
    const entry = Object.assign(addRow(list, row), { role: "option", ariaSelected: isSelected(row.selection) });
    if (isSelected(row.selection)) list.setAttribute("aria-activedescendant", (entry.id = "selected"));
  }
}

function step(by) {
  const rows = rowsShown();
  const next = rows[Math.max(rows.findIndex((row) => isSelected(row.selection)) + by, 0)];
  if (next) select(next.selection);
}

// What is selected, and deciding on it

function toggle(rejected) {
  const current = selected.join && decisions.all.find((decision) => isSameJoin(decision, selected.join));
  if (selected.join) decisions.decide(selected.join, current?.rejected === rejected ? null : rejected);
}

function showDetails(all) {
  const { join, piece, group } = selected;
  const state = join ? joinRow(join, all).state : "";
  Object.assign(accept, { disabled: !join, ariaPressed: state === "accepted" });
  Object.assign(reject, { disabled: !join, ariaPressed: state === "rejected" });
  related.replaceChildren();
  let joins = [];
  if (join) {
    heading.textContent = titleOf(join);
    figures.textContent = "confidence" in join
      ? `Confidence ${confidenceOf(join)}, gap ${rounded(join.gap) || "none"}, contact ${rounded(join.contact)}, overlap ${rounded(join.overlap)}`
      : "An earlier decision, on a pose that this run does not list.";
    const main = [...DATA.joins, ...DATA.guesses].find((other) => other === join || other.alternatives.includes(join));
    joins = main ? [main, ...main.alternatives].filter((other) => other !== join) : [];
  } else if (piece) {
    heading.textContent = piece.name;
    figures.textContent = `${nameOfGroup(piece.group)}. ${DATA.notes[piece.name] ?? ""}`;
    joins = [...DATA.joins, ...DATA.guesses].filter(({ source, target }) => [source, target].includes(piece.name));
  } else {
    heading.textContent = group === undefined ? "All groups" : nameOfGroup(group);
    figures.textContent = "Click a piece or a row. Drag to turn, Shift-drag to pan, and scroll to zoom.";
  }
  for (const other of joins) {
    const row = joinRow(other, all);
    addRow(related, { ...row, text: `${join ? "or" : DATA.joins.includes(other) ? "join:" : "guess:"} ${row.text}` }, "button");
  }
}

function showConflicts(all) {
  const conflicts = conflictsOf(all);
  problems.replaceChildren();
  for (const conflict of conflicts) {
    const box = add(problems, "div", `${conflict.text} Withdraw one of these before saving:`, "fault");
    for (const decision of conflict.decisions) addRow(box, joinRow(asListed(decision), all), "button");
  }
  saveButton.disabled = conflicts.length > 0;
}

function update() {
  const all = decisions.all;
  showList(all);
  showDetails(all);
  showConflicts(all);
  undoButton.disabled = !decisions.earlier.length;
  pending.textContent = decisions.pending ? `${decisions.pending} new. Save, then run again with --pins pins.json.` : "";
  if (!decisions.isStored) pending.append(" This browser keeps none after a reload.");
}

function save() {
  const pins = decisions.all.map(({ source, target, target_from_source, rejected, digests }) => ({ source, target, target_from_source, rejected, digests }));
  const file = new Blob([JSON.stringify(pins, null, 1)], { type: "application/json" });
  Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: "pins.json" }).click();
}

// The page

document.body.className = "tool";
const header = add(document.body, "header");
header.append(document.querySelector("h1"));
add(header, "p", DATA.summary);
const pending = Object.assign(add(header, "p"), { role: "status" });
const undoButton = addButton(header, "Undo", () => decisions.undo(), { title: "Ctrl+Z" });
const saveButton = addButton(header, "Save pins.json", save);

const side = add(document.body, "aside");
const tabs = add(side, "nav");
const tabButtons = Object.keys(TABS).map((name) => [name, addButton(tabs, name, () => {
  tab = name;
  update();
})]);
const filter = Object.assign(add(side, "input"), { type: "search", placeholder: "Find a piece", ariaLabel: "Find a piece", oninput: update });
const about = add(side, "p", "", "hint");
const list = Object.assign(add(side, "div", "", "list"), { role: "listbox", tabIndex: 0, ariaLabel: "Rows" });
const problems = Object.assign(add(side, "div", "", "problems"), { role: "alert" });
const remarks = [...Object.entries(DATA.skipped).map(([name, why]) => `Left out ${name}: ${why}`), ...Object.entries(DATA.notes).map((note) => note.join(": "))];
if (remarks.length) {
  const box = Object.assign(add(side, "details", "", "fault problems"), { open: remarks.length < 3 });
  add(box, "summary", `Notes on ${remarks.length} piece(s)`);
  for (const remark of remarks) add(box, "p", remark);
}

const main = add(document.body, "main");
const details = add(main, "div", "", "details");
const caption = add(details, "div");
const heading = add(caption, "h2");
const figures = add(caption, "p", "", "hint");
const accept = addButton(details, "Accept", () => toggle(false), { title: "A. Again, to withdraw" });
const reject = addButton(details, "Reject", () => toggle(true), { className: "reject", title: "R. It rules out this pose, not the pair. Again, to withdraw" });
const stage = add(main, "div", "", "stage");
const viewer = new Viewer(stage);
const related = add(stage, "div", "", "related");
const controls = add(main, "div", "", "controls");
addButton(controls, "Show all", () => select({}), { title: "Escape" });
addButton(controls, "Reset view", () => showScene(true));
const apart = addControl(controls, "Draw apart", { type: "range", min: 0, max: 1.5, step: 0.05, value: 0 });
const [scanColors, names, seam, others] = ["Scan colours", "Names", "Seam", "Other pieces"].map((text) => (
  addControl(controls, text, { type: "checkbox", checked: true })
));

viewer.onpick = (item) => item && select({ piece: item.piece });
list.onkeydown = (event) => {
  const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!by) return;
  event.preventDefault();
  step(by);
};
document.onkeydown = (event) => {
  if (event.target === filter || event.altKey) return;
  const plain = { a: () => toggle(false), r: () => toggle(true), escape: () => select({}) };
  (event.ctrlKey || event.metaKey ? { z: () => decisions.undo() } : plain)[event.key.toLowerCase()]?.();
};
select({});
