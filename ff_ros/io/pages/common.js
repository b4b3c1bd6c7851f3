"use strict";

const DATA = JSON.parse(document.getElementById("data").textContent);

// Everything goes in as text: names and messages come from the user's files.
function add(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function rounded(value) {
  if (typeof value !== "number") return value ?? "";
  if (value !== 0 && Math.abs(value) < 0.001) return value.toExponential(1);
  return String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

function bestOf(options, scoreOf) {
  const scores = options.map(scoreOf);
  return options[scores.reduce((best, score, index) => (score > scores[best] ? index : best), 0)];
}

// Vectors are arrays of three, and poses are 4x4 matrices, as arrays of rows.
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];
const plus = (a, b, factor = 1) => [a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]];
const scaled = (values, factor) => values.map((value) => value * factor);
const unit = (a) => scaled(a, 1 / (Math.sqrt(dot(a, a)) || 1));
const distance = (a, b) => Math.hypot(...plus(a, b, -1));
const mean = (vectors) => vectors.reduce((sum, vector) => plus(sum, vector, 1 / vectors.length), [0, 0, 0]);

const IDENTITY = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];
const rotate = (pose, vector) => [dot(pose[0], vector), dot(pose[1], vector), dot(pose[2], vector)];
const move = (pose, point) => plus(rotate(pose, point), [pose[0][3], pose[1][3], pose[2][3]]);
const compose = (a, b) => a.map((row) => b[0].map((_, c) => row.reduce((sum, value, k) => sum + value * b[k][c], 0)));
const shifted = (pose, shift) => pose.map((row, r) => (r < 3 ? [row[0], row[1], row[2], row[3] + shift[r]] : row));

// Not by transposing: at map coordinates, the rounding of a rotation would move a piece by more than its size.
function inverse(pose) {
  const [x, y, z, translation] = [0, 1, 2, 3].map((c) => [pose[0][c], pose[1][c], pose[2][c]]);
  const rows = [cross(y, z), cross(z, x), cross(x, y)].map((row) => scaled(row, 1 / dot(x, cross(y, z))));
  return [...rows.map((row) => [...row, -dot(row, translation)]), IDENTITY[3]];
}

function rotation(axis, angle) {
  const [a, b] = [(axis + 1) % 3, (axis + 2) % 3];
  const pose = IDENTITY.map((row) => [...row]);
  pose[a][a] = pose[b][b] = Math.cos(angle);
  pose[b][a] = Math.sin(angle);
  pose[a][b] = -Math.sin(angle);
  return pose;
}

// Three unit axes at right angles: the last is `z`, and the first lies as near `towardsX` as it can.
function axesAbout(z, towardsX) {
  const y = unit(cross(z, towardsX));
  return [unit(cross(y, z)), y, unit(z)];
}
