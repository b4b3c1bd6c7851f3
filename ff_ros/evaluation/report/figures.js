// Tables, each with the meaning of its figures beneath it. A column is [title, meaning, row => value].

const percent = (fraction) => (fraction === undefined ? undefined : `${rounded(100 * fraction)}%`);
const score = (f1) => f1?.toFixed(2);
const stampText = (stamp) => stamp?.toFixed(3) ?? "unreadable";
const classOf = (word) => word.replace(" ", "-");

const METHODS = { completed: "ff_ros", hull: "convex hull", observed: "measured points" };
const METHOD = ["Method", "The convex hull of the measured points, down to the support, and those points alone are what a robot has without ff_ros.", (row) => METHODS[row.name]];

const COLUMNS = {
  accuracy: [
    METHOD,
    ["F1 at 10 mm", "From 0 to 1. It is high if the shape lies within 10 mm of the true surface, and covers it too. A missed object scores 0.", (row) => score(row.f1_10mm)],
    ["F1 at 5 mm", "The same, within 5 mm.", (row) => score(row.f1_5mm)],
    ["Chamfer, mm", "The mean distance between the two surfaces. Missed objects are not in it.", (row) => row.chamfer_mm],
    ["Missed", "The true objects in view that no shape covers.", (row) => percent(row.missing)],
    ["Checks", "One for each true object in each frame that shows it.", (row) => row.count],
  ],
  later_views: [
    ["Method", "The convex hull of the measured points, down to the support, is what a robot has without ff_ros.", (row) => METHODS[row.name]],
    ["F1", "From 0 to 1: the harmonic mean of precision and recall.", (row) => score(row.f1)],
    ["Precision", "Of the shape that the later view could check, the part that it confirmed and did not see through.", (row) => score(row.precision)],
    ["Recall", "Of the surface that only the later view measured, the part within 10 mm of the shape.", (row) => score(row.recall)],
    ["Checks", "One each time that the camera has gone 25 degrees round an object.", (row) => row.count],
  ],
  true_objects: [
    ["True object", "", (row) => row.name],
    ["Ids", "Those that ff_ros gave it. One is right.", (row) => row.ids.join(", ")],
    ["In view", "The frames that show it where the truth puts it.", (row) => row.frames],
    ["Missed", "Those of them in which no shape covers it.", (row) => row.missed],
    ["F1", "At 10 mm, with 0 for a miss.", (row) => score(row.f1)],
  ],
  objects: [
    ["Id", "", (row) => (row.label === "object" ? String(row.id) : `${row.id} ${row.label}`)],
    ["True object", "", (row) => row.true_object],
    ["F1", "The mean of its checks. The worst object comes first; one with no F1 was never checked.", (row) => score(row.f1)],
    ["Size, mm", "Of its last box.", (row) => row.size_mm.join(" × ")],
    ["Frames", "", (row) => row.frames],
    ["First stamp", "", (row) => stampText(row.first_stamp)],
    ["Last stamp", "", (row) => stampText(row.last_stamp)],
    ["Largest jump, mm", "Of its centre between two frames, while it was taken to be still.", (row) => row.largest_jitter_mm],
    ["Replaces", "The id that was in its place before.", (row) => row.replaces],
  ],
  latency: [
    ["Stage", "", (row) => row.name],
    ["Mean, ms", "Over all frames, with 0 where the stage had nothing to do. It decides whether we keep up.", (row) => row.mean],
    ["Median, ms", "", (row) => row.median],
    ["95%, ms", "One frame in twenty takes longer.", (row) => row.p95],
    ["Longest, ms", "", (row) => row.max],
  ],
  assembly: [
    ["Pieces", "", (row) => row.pieces],
    ["Joined", "The joins that the solver is sure of, out of those that would make one whole.", (row) => percent(row.joined)],
    ["Joins right", "Of those joins, by the true poses.", (row) => percent(row.join_precision)],
    ["Pieces right", "By the strict test of docs/assembly_figures.md.", (row) => percent(row.strict)],
    ["Part accuracy", "The pieces that are right by PuzzleFusion++'s looser test.", (row) => percent(row.part_accuracy)],
    ["Seconds", "For one solve on this machine.", (row) => row.seconds],
    ["Solves", "One each time that the pieces change. The other figures are means over them.", (row) => row.count],
  ],
  comparison: [
    ["Figure", "", (row) => row.figure],
    ["Baseline", "", (row) => row.before],
    ["Now", "", (row) => row.now ?? "not measured"],
    ["Change", "Small changes count as the same. Latency depends on the machine, and is not judged.", (row) => row.change],
  ],
};

// Single figures, each [title, meaning, bag => value].
const STEADINESS = [
  ["Ids", "All that were ever in sight.", (bag) => bag.steadiness.ids],
  ["Id changes", "The times that a new id appeared in the place of one that had gone.", (bag) => bag.steadiness.id_changes],
  ["Id switches", "The times that a true object had another id than when it was last found.", (bag) => bag.tracking.completed?.id_switches],
  ["Ghosts", "Ids that stayed, out of sight, where no true object was any more.", (bag) => bag.tracking.completed?.ghosts],
  ["Spurious", "Ids that matched no true object in most of their frames.", (bag) => bag.tracking.completed?.spurious],
  ["Jitter, mm", "How far a still object's centre moves between two frames. One step in twenty is larger.", (bag) => bag.steadiness.jitter_mm],
];

const namedRows = (byName) => Object.entries(byName).map(([name, row]) => ({ name, ...row }));
const isAbsent = (value) => value === null || value === undefined;

// Columns that no row fills are left out. Returns the rows' elements.
function addTable(parent, columns, rows) {
  const shown = columns.filter(([, , valueOf]) => rows.some((row) => !isAbsent(valueOf(row))));
  const table = add(add(parent, "div", "", "scrolling"), "table");
  const head = add(table, "tr");
  for (const [title] of shown) add(head, "th", title);
  const lines = rows.map((row) => {
    const line = add(table, "tr");
    for (const [, , valueOf] of shown) add(line, "td", rounded(valueOf(row)));
    return line;
  });
  const meanings = add(parent, "div", "", "meanings");
  for (const [title, meaning] of shown.filter(([, meaning]) => meaning)) {
    const line = add(meanings, "p");
    add(line, "b", `${title}: `);
    line.append(meaning);
  }
  return lines;
}

// Rows of [name, value, remark?].
function addValues(parent, rows) {
  const table = add(parent, "table", "", "values");
  for (const cells of rows) {
    const line = add(table, "tr");
    for (const cell of cells) add(line, "td", rounded(cell));
  }
}
