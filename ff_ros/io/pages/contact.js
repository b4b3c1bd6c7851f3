// How two pieces meet on the page: their seam, the side from which it shows, and whether one is inside the other.

const PROBES = 150; // points of a piece that are tested for overlap
const SEAM_SPACINGS = 1.2; // points this near the other piece are on the seam
const overlaps = new Map(); // answers so far, by pieces and pose

// The index of a shape's point that is nearest to a place about its centre, or -1 if none is within reach.
function nearestPoint({ points, radius }, [x, y, z], reach = Infinity) {
  let [nearest, least] = [-1, reach ** 2];
  if (Math.hypot(x, y, z) > radius + reach) return nearest;
  for (let n = 0; n < points.length; n += 3) {
    const squared = (points[n] - x) ** 2 + (points[n + 1] - y) ** 2 + (points[n + 2] - z) ** 2;
    if (squared < least) [nearest, least] = [n / 3, squared];
  }
  return nearest;
}

// A pose between two pieces' frames, as one between their shapes' centres.
const betweenCentres = (a, b, bFromA) => shifted(compose(bFromA, shifted(IDENTITY, a.shape.centre)), scaled(b.shape.centre, -1));

function takeOnePlace(a, b, bFromA) {
  if (distance(move(bFromA, a.shape.centre), b.shape.centre) > a.shape.radius + b.shape.radius) return false;
  if (a.group === b.group && isSamePlace(a, compose(inverse(b.pose), a.pose), b, bFromA)) return false; // as solved
  const key = JSON.stringify([a.name, b.name, bFromA.flat().map((value) => value.toPrecision(6))]);
  if (!overlaps.has(key)) {
    overlaps.set(key, areaWithin(a, b, bFromA) + areaWithin(b, a, inverse(bFromA)) > DATA.most_sunk * Math.min(a.area, b.area));
  }
  return overlaps.get(key);
}

// The area of `a` that lies inside `b`, or on its surface and facing the same way.
function areaWithin(a, b, bFromA) {
  const pose = betweenCentres(a, b, bFromA);
  const count = Math.min(PROBES, a.shape.radii.length); // points come in random order
  let within = 0;
  for (let index = 0; index < count; index++) {
    const point = move(pose, vectorAt(a.shape.points, index));
    if (Math.hypot(...point) > b.shape.radius) continue;
    const nearest = nearestPoint(b.shape, point);
    const [offset, normal] = [plus(point, vectorAt(b.shape.points, nearest), -1), vectorAt(b.shape.normals, nearest)];
    const [depth, length] = [-dot(offset, normal), Math.hypot(...offset)];
    const isAligned = dot(rotate(pose, vectorAt(a.shape.normals, index)), normal) > 0.8;
    within += (depth > 0.8 * b.spacing && depth > 0.7 * length) || (isAligned && length < b.spacing);
  }
  return (a.area * within) / count;
}

// The indices of the points of `a` that touch `b`.
function touchingPoints(a, b, bFromA) {
  const pose = betweenCentres(a, b, bFromA);
  const reach = SEAM_SPACINGS * Math.max(a.spacing, b.spacing);
  return [...a.shape.radii.keys()].filter((index) => nearestPoint(b.shape, move(pose, vectorAt(a.shape.points, index)), reach) >= 0);
}

// Those points as a shape of their own, lifted a little so that it covers the piece.
function markOf({ shape, spacing }, indices) {
  const chosen = (values, size) => Float32Array.from(indices.flatMap((index) => [...values.subarray(size * index, size * index + size)]));
  const normals = chosen(shape.normals, 3);
  const points = chosen(shape.points, 3).map((value, n) => value + 0.3 * spacing * normals[n]);
  return { ...shape, points, normals, colors: normals, radii: chosen(shape.radii, 1).map((radius) => 0.7 * radius), edges: chosen(shape.edges, 4) };
}

// The screen's axes from the scene's, for two posed pieces side by side with their seam towards the eye.
function turnToSeam(items, marks) {
  const [left, right] = items.map(centreOf);
  const middle = mean([left, right]);
  const seam = marks.flatMap(({ shape, pose }) => [...shape.radii.keys()].map((index) => ({
    point: move(pose, plus(vectorAt(shape.points, index), shape.centre)),
    normal: rotate(pose, vectorAt(shape.normals, index)),
    side: shape === marks[0].shape ? 1 : -1,
  })));
  // The breaks face each other, so their normals add up to the way across. The skin beside them is what can be seen.
  const across = unit(seam.length ? mean(seam.map(({ normal, side }) => scaled(normal, side))) : plus(right, left, -1));
  const skin = seam.filter(({ normal }) => Math.abs(dot(normal, across)) < 0.4);
  const seenFrom = (eye) => skin.reduce((sum, { point, normal }) => (
    sum + Math.max(dot(normal, eye), 0) * (dot(plus(point, middle, -1), normal) > 0 ? 1 : 0.5) // outside beats inside
  ), 0);
  const [a, b] = axesAbout(across, [0.48, 0.6, 0.64]);
  const eye = bestOf([...Array(24).keys()].map((n) => plus(scaled(a, Math.cos(n * Math.PI / 12)), b, Math.sin(n * Math.PI / 12))), seenFrom);
  return [...axesAbout(eye, across).map((axis) => [...axis, 0]), IDENTITY[3]];
}
