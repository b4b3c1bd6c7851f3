// What the user has decided. A decision is a join with `rejected` true or false, as pins.json holds it.
// Those that the run was given are its start. Changes since then are kept in the browser's storage.

class Decisions {
  constructor(given, onchange) {
    this.given = given;
    this.onchange = onchange;
    this.key = `ff_ros review of ${DATA.name}`;
    this.changes = this.stored(); // a withdrawn decision has `rejected` null
    this.earlier = []; // states to go back to
    this.isStored = true;
    addEventListener("storage", ({ key }) => {
      if (key !== this.key) return;
      [this.changes, this.earlier] = [this.stored(), []]; // the page is open twice
      onchange();
    });
    addEventListener("beforeunload", (event) => this.isStored || event.preventDefault());
  }

  stored() {
    try {
      return JSON.parse(localStorage.getItem(this.key)) ?? [];
    } catch {
      return [];
    }
  }

  get all() {
    const changes = this.changes.filter(isOfTheseScans);
    const kept = this.given.filter((decision) => !changes.some((change) => isSameJoin(change, decision)));
    return [...kept, ...changes.filter((change) => change.rejected !== null)];
  }

  // How many of them this result does not yet follow.
  get pending() {
    const asGiven = (join) => this.given.find((decision) => isSameJoin(decision, join))?.rejected ?? null;
    return this.changes.filter((change) => isOfTheseScans(change) && change.rejected !== asGiven(change)).length;
  }

  decide({ source, target, target_from_source, digests }, rejected) {
    const change = { source, target, target_from_source, digests, rejected };
    this.earlier.push(this.changes);
    this.keep([...this.changes.filter((other) => !isOfTheseScans(other) || !isSameJoin(other, change)), change]);
  }

  undo() {
    if (this.earlier.length) this.keep(this.earlier.pop());
  }

  keep(changes) {
    this.changes = changes;
    try {
      localStorage.setItem(this.key, JSON.stringify(changes));
      this.isStored = true;
    } catch {
      this.isStored = false;
    }
    this.onchange();
  }
}

// Another object may have had a folder and files of the same names.
function isOfTheseScans({ source, target, digests }) {
  return PIECES.get(source)?.digest === digests[0] && PIECES.get(target)?.digest === digests[1];
}

function isSameJoin(a, b) {
  const isReversed = a.source === b.target && a.target === b.source;
  if (!isReversed && (a.source !== b.source || a.target !== b.target)) return false;
  const pose = isReversed ? inverse(b.target_from_source) : b.target_from_source;
  return isSamePlace(PIECES.get(a.source), a.target_from_source, PIECES.get(a.target), pose);
}

// As the solver has it: within a turn of 10 degrees, or a quarter of the smaller piece's radius.
function isSamePlace(source, targetFromSource, target, other) {
  if (source.area > target.area) return isSamePlace(target, inverse(targetFromSource), source, inverse(other));
  const turned = [0, 1, 2].map((r) => distance(targetFromSource[r], other[r]));
  const moved = distance(move(targetFromSource, source.shape.centre), move(other, source.shape.centre));
  return Math.hypot(...turned, moved / Math.sqrt(source.area / (4 * Math.PI))) < 0.25;
}

// Each is { text, decisions }: accepted joins that the next run could not follow together.
function conflictsOf(decisions) {
  const bodies = new Map([...PIECES.values()].map((piece) => [piece, { poses: new Map([[piece, IDENTITY]]), joins: [] }]));
  const conflicts = [];
  for (const join of decisions.filter(({ rejected }) => !rejected)) {
    const [source, target] = [PIECES.get(join.source), PIECES.get(join.target)];
    const [moving, fixed] = [bodies.get(source), bodies.get(target)];
    const motion = compose(compose(fixed.poses.get(target), join.target_from_source), inverse(moving.poses.get(source)));
    const clash = moving === fixed ? clashOfLoop(join, fixed) : clashOfBodies(join, moving, motion, fixed, decisions);
    if (clash) {
      const involved = (other) => [join.source, join.target, ...clash.pieces].some((name) => [other.source, other.target].includes(name));
      const others = [...new Set([...moving.joins, ...fixed.joins])].filter(involved);
      conflicts.push({ text: clash.text, decisions: [join, ...others, ...(clash.rejections ?? [])] });
    } else if (moving !== fixed) {
      for (const [piece, pose] of moving.poses) bodies.set(piece, fixed) && fixed.poses.set(piece, compose(motion, pose));
      fixed.joins.push(...moving.joins, join);
    }
  }
  return conflicts;
}

function clashOfLoop(join, body) {
  const [source, target] = [PIECES.get(join.source), PIECES.get(join.target)];
  const held = compose(inverse(body.poses.get(target)), body.poses.get(source));
  if (isSamePlace(source, held, target, join.target_from_source)) return null;
  return { text: `${join.source} would be in two places.`, pieces: [] };
}

function clashOfBodies(join, moving, motion, fixed, decisions) {
  const relative = (a, b) => compose(inverse(fixed.poses.get(b)), compose(motion, moving.poses.get(a)));
  for (const rejection of decisions.filter(({ rejected }) => rejected)) {
    const ends = [PIECES.get(rejection.source), PIECES.get(rejection.target)];
    const [a, b] = moving.poses.has(ends[0]) ? ends : ends.reverse();
    if (!moving.poses.has(a) || !fixed.poses.has(b)) continue;
    if (isSameJoin(rejection, { source: a.name, target: b.name, target_from_source: relative(a, b) })) {
      return { text: `Accepted joins put ${a.name} on ${b.name} as was rejected.`, pieces: [a.name, b.name], rejections: [rejection] };
    }
  }
  for (const a of moving.poses.keys()) {
    for (const b of fixed.poses.keys()) {
      if ((a.name !== join.source || b.name !== join.target) && takeOnePlace(a, b, relative(a, b))) {
        return { text: `${a.name} and ${b.name} would be in one place.`, pieces: [a.name, b.name] };
      }
    }
  }
  return null;
}
