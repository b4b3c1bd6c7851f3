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

// Poses are 4x4 matrices, as arrays of rows.
const IDENTITY = [[1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]];
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const move = (pose, point) => pose.slice(0, 3).map((row) => dot(row, point) + row[3]);
const compose = (a, b) => a.map((row) => b[0].map((_, c) => row.reduce((sum, value, k) => sum + value * b[k][c], 0)));
const shifted = (pose, shift) => pose.map((row, r) => (r < 3 ? [row[0], row[1], row[2], row[3] + shift[r]] : row));

function inverse(pose) {
  const turn = [0, 1, 2].map((c) => [pose[0][c], pose[1][c], pose[2][c]]);
  return [...turn.map((row) => [...row, -dot(row, pose.map((each) => each[3]))]), IDENTITY[3]];
}

function rotation(axis, angle) {
  const [a, b] = [(axis + 1) % 3, (axis + 2) % 3];
  const pose = IDENTITY.map((row) => [...row]);
  pose[a][a] = pose[b][b] = Math.cos(angle);
  pose[b][a] = Math.sin(angle);
  pose[a][b] = -Math.sin(angle);
  return pose;
}

// What page.py's `surfels` or `triangles` packed. Points are in steps from the centre.
function unpack(packed) {
  const bytes = (text) => Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0)).buffer;
  const points = new Int16Array(bytes(packed.points));
  let radius = 0;
  for (let n = 0; n < points.length; n += 3) radius = Math.max(radius, Math.hypot(points[n], points[n + 1], points[n + 2]));
  const [normals, colors] = [new Int8Array(bytes(packed.normals)), new Uint8Array(bytes(packed.colors))];
  const faces = packed.faces === undefined ? null : new Uint32Array(bytes(packed.faces));
  return { ...packed, points, normals, colors, faces, radius: radius * packed.step };
}

const BACKGROUND = 247;
const LIGHT = [-0.3, 0.4, 0.87];
const AMBIENT = 0.5; // the brightness of a surface that no light falls on
const SUPERSAMPLING = 2; // of meshes, whose outlines would be jagged
const LARGEST_DISC = 14; // pixels of radius

// Draws shaded meshes, and clouds as discs, with a depth buffer of its own, so it needs no WebGL.
// Drag turns it, and the wheel zooms.
// An item is { shape, pose?, color?, label?, pale? }; without a color it has those of its points.
class Viewer {
  constructor(parent, width, height, unit = "") {
    this.canvas = Object.assign(add(parent, "canvas"), { width, height });
    this.unit = unit;
    this.turn = compose(rotation(0, -1.0), rotation(2, 0.7)); // the screen's axes from the scene's; z points at the eye
    this.zoom = 1;
    this.items = [];
    this.linked = [this]; // viewers that turn together
    this.canvas.onpointerdown = (event) => this.canvas.setPointerCapture(event.pointerId);
    this.canvas.onpointermove = (event) => {
      if (!event.buttons) return;
      const drag = compose(rotation(1, event.movementX / 120), rotation(0, event.movementY / 120));
      this.look(compose(drag, this.turn), this.zoom, true);
    };
    this.canvas.onpointerup = () => this.look(this.turn, this.zoom);
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      this.look(this.turn, Math.min(Math.max(this.zoom * Math.exp(-event.deltaY / 600), 0.3), 20));
    };
  }

  look(turn, zoom, quickly = false) {
    for (const viewer of this.linked) Object.assign(viewer, { turn, zoom }).draw(quickly);
  }

  // The view is fitted to the items in `framed`.
  show(items, framed = items) {
    const spheres = framed.filter(({ shape }) => shape.points.length).map(({ shape, pose }) => [move(pose ?? IDENTITY, shape.centre), shape.radius]);
    const bound = (pick, sign) => [0, 1, 2].map((c) => pick(...spheres.map(([centre, radius]) => centre[c] + sign * radius)));
    const [low, high] = [bound(Math.min, -1), bound(Math.max, 1)];
    this.centre = low.map((value, c) => (value + high[c]) / 2);
    this.radius = Math.max(...spheres.map(([centre, radius]) => Math.hypot(...centre.map((value, c) => value - this.centre[c])) + radius));
    this.items = spheres.length ? items : [];
    this.draw();
  }

  draw(quickly = false) {
    const { width, height } = this.canvas;
    const context = this.canvas.getContext("2d");
    const radiiAcross = this.items.length > 1 ? 1.8 : 2.1; // several items seldom reach the sphere around them all
    const scale = (this.zoom * Math.min(width, height)) / (radiiAcross * this.radius);
    const placed = this.items.map((item) => {
      const pose = compose(this.turn, shifted(item.pose ?? IDENTITY, this.centre.map((value) => -value)));
      const [x, y, z] = move(pose, item.shape.centre).map((value) => value * scale);
      return { ...item, pose, origin: [width / 2 + x, height / 2 - y, z] };
    });
    const samples = !quickly && placed.some(({ shape }) => shape.faces) ? SUPERSAMPLING : 1;
    context.drawImage(rendered(placed, width, height, scale, samples), 0, 0, width, height);
    context.font = "13px sans-serif";
    context.textAlign = "center";
    for (const { label, origin } of placed) if (label) drawText(context, label, origin[0], origin[1]);
    if (placed.length) drawScale(context, scale, this.unit);
  }
}

// A canvas with so many samples along each side of a pixel.
function rendered(placed, width, height, scale, samples) {
  const image = new ImageData(width * samples, height * samples);
  image.data.fill(BACKGROUND);
  for (let n = 3; n < image.data.length; n += 4) image.data[n] = 255;
  const nearness = new Float32Array(image.width * image.height).fill(-Infinity);
  for (const item of placed) {
    const enlarged = { ...item, origin: item.origin.map((value) => value * samples) };
    (item.shape.faces ? drawTriangles : drawDiscs)(image, nearness, enlarged, scale * samples);
  }
  const canvas = Object.assign(document.createElement("canvas"), { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// For each point: x, y and z in pixels, its normal in the screen's axes, and its shaded colour.
const [PLACE, NORMAL, RGB, STRIDE] = [0, 3, 6, 9];

function onScreen({ shape, pose, origin, color, pale }, scale) {
  const { points, normals, colors } = shape;
  const along = (axis, values, n) => axis[0] * values[n] + axis[1] * values[n + 1] + axis[2] * values[n + 2];
  const rows = new Float32Array((points.length / 3) * STRIDE);
  for (let n = 0, row = 0; n < points.length; n += 3, row += STRIDE) {
    for (let c = 0; c < 3; c++) {
      const downward = c === 1 ? -1 : 1;
      rows[row + PLACE + c] = origin[c] + downward * shape.step * scale * along(pose[c], points, n);
      rows[row + NORMAL + c] = along(pose[c], normals, n) / 127;
    }
    const shade = AMBIENT + (1 - AMBIENT) * Math.abs(along(LIGHT, rows, row + NORMAL));
    for (let c = 0; c < 3; c++) rows[row + RGB + c] = pale ? 150 + 85 * shade : shade * (color ? color[c] : colors[n + c]);
  }
  return rows;
}

// Colour and depth are interpolated between the corners of each face.
function drawTriangles({ data, width, height }, nearness, item, scale) {
  const [rows, faces] = [onScreen(item, scale), item.shape.faces];
  for (let n = 0; n < faces.length; n += 3) {
    const a = faces[n] * STRIDE, b = faces[n + 1] * STRIDE, c = faces[n + 2] * STRIDE;
    const ax = rows[a], ay = rows[a + 1], bx = rows[b], by = rows[b + 1], cx = rows[c], cy = rows[c + 1];
    const area = (bx - ax) * (cy - ay) - (cx - ax) * (by - ay);
    if (area === 0) continue;
    const top = Math.max(Math.ceil(Math.min(ay, by, cy)), 0), bottom = Math.min(Math.max(ay, by, cy), height - 1);
    const left = Math.max(Math.ceil(Math.min(ax, bx, cx)), 0), right = Math.min(Math.max(ax, bx, cx), width - 1);
    for (let y = top; y <= bottom; y++) {
      for (let x = left; x <= right; x++) {
        const ofB = ((x - ax) * (cy - ay) - (cx - ax) * (y - ay)) / area;
        const ofC = ((bx - ax) * (y - ay) - (x - ax) * (by - ay)) / area;
        const ofA = 1 - ofB - ofC;
        const near = ofA * rows[a + 2] + ofB * rows[b + 2] + ofC * rows[c + 2];
        const pixel = y * width + x;
        if (Math.min(ofA, ofB, ofC) < -1e-6 || near <= nearness[pixel]) continue;
        nearness[pixel] = near;
        for (let k = RGB; k < STRIDE; k++) data[4 * pixel + k - RGB] = ofA * rows[a + k] + ofB * rows[b + k] + ofC * rows[c + k];
      }
    }
  }
}

function drawDiscs({ data, width, height }, nearness, item, scale) {
  const rows = onScreen(item, scale);
  const radius = Math.min(Math.max(1.3 * item.shape.spacing * scale, 1), LARGEST_DISC);
  for (let n = 0; n < rows.length; n += STRIDE) {
    const x = rows[n + PLACE], y = rows[n + PLACE + 1], z = rows[n + PLACE + 2];
    const nx = rows[n + NORMAL], ny = rows[n + NORMAL + 1], nz = rows[n + NORMAL + 2];
    const slant = Math.sign(nz || 1) / Math.max(Math.abs(nz), 0.3);
    for (let row = Math.max(Math.ceil(y - radius), 0); row <= Math.min(y + radius, height - 1); row++) {
      for (let column = Math.max(Math.ceil(x - radius), 0); column <= Math.min(x + radius, width - 1); column++) {
        const dx = column - x, dy = y - row, dz = -(nx * dx + ny * dy) * slant;
        const squared = (dx * dx + dy * dy + dz * dz) / (radius * radius);
        const near = z + dz - 0.5 * radius * squared; // slightly domed, so that each pixel goes to the nearest disc
        const pixel = row * width + column;
        if (squared > 1 || near <= nearness[pixel]) continue;
        nearness[pixel] = near;
        for (let c = 0; c < 3; c++) data[4 * pixel + c] = rows[n + RGB + c];
      }
    }
  }
}

function drawText(context, text, x, y) {
  Object.assign(context, { lineWidth: 3, strokeStyle: "white", fillStyle: "#111" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawScale(context, scale, unit) {
  const longest = context.canvas.width / 4 / scale;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = decade * ([5, 2].find((factor) => factor * decade <= longest) ?? 1);
  drawText(context, `${rounded(length)} ${unit}`, 12 + (length * scale) / 2, context.canvas.height - 18);
  context.fillRect(12, context.canvas.height - 12, length * scale, 2);
}
