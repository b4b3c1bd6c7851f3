// A 3D viewer on WebGL 2. Drag turns; Shift-drag or the right button pans; the wheel zooms to the pointer.
// An item is { shape, pose?, color?, label?, faint? }; without a color it has those of its points.

const BACKGROUND = 0.97;
const DISC_CORNERS = [[2, 0], [-1, Math.sqrt(3)], [-1, -Math.sqrt(3)]]; // the triangle round a circle of radius 1
const CLICK_PIXELS = 4; // a drag that is shorter is a click
const LABEL_DELAY_MS = 120; // labels cost a second drawing, so they wait until the view rests
const VERTEX = { position: 3, normal: 3, color: 3, disc: 3, edge: 1 }; // floats

const VERTEX_SHADER = `#version 300 es
uniform mat4 screenFromShape;
uniform vec3 clipFromScreen;
uniform vec4 tint;
in vec3 position, normal, color, disc;
in float edge;
out vec3 shade;
out vec4 place;
void main() {
  vec3 facing = mat3(screenFromShape) * normal;
  float light = abs(dot(facing / max(length(facing), 1e-20), vec3(-0.3, 0.4, 0.87)));
  shade = mix(color, tint.rgb, tint.a) * (0.4 + 0.6 * light);
  place = vec4(disc.xy, edge, disc.z * length(screenFromShape[0]) * abs(clipFromScreen.z));
  gl_Position = vec4((screenFromShape * vec4(position, 1)).xyz * clipFromScreen, 1);
}`;

const FRAGMENT_SHADER = `#version 300 es
precision highp float;
uniform bool faint;
uniform vec4 id;
in vec3 shade;
in vec4 place; // within a disc of radius 1; beyond a sharp edge, if positive; and the disc's radius in depth
out vec4 pixel;
void main() {
  float squared = dot(place.xy, place.xy);
  ivec2 at = ivec2(gl_FragCoord.xy);
  if (squared > 1.0 || place.z > 0.0 || (faint && (at.x + 2 * at.y) % 5 != 0)) discard;
  gl_FragDepth = gl_FragCoord.z + 0.1 * place.w * squared; // slightly domed, so that a pixel goes to the nearest disc
  pixel = id.a > 0.0 ? id : vec4(shade, 1);
}`;

// What page.py's `surfels` or `triangles` packed, in the unit of the scene and about the shape's centre.
function unpack(packed) {
  const read = (Kind, key, scale) => {
    const bytes = atob(packed[key] ?? "");
    const buffer = new Uint8Array(bytes.length).map((_, n) => bytes.charCodeAt(n)).buffer;
    return scale ? new Float32Array(new Kind(buffer)).map((value) => value * scale) : new Kind(buffer);
  };
  const points = read(Int16Array, "points", packed.step);
  return {
    centre: packed.centre,
    radius: packed.radius,
    points,
    normals: read(Int8Array, "normals", 1 / 127),
    colors: read(Uint8Array, "colors", 1 / 255),
    radii: read(Uint8Array, "radii", packed.radius_step),
    edges: read(Int8Array, "edges", 1 / 127),
    faces: "faces" in packed ? read(Uint16Array, "faces") : null,
  };
}

const vectorAt = (values, index) => [values[3 * index], values[3 * index + 1], values[3 * index + 2]];

// Three vertices for each face of a mesh, or for each point of a cloud.
function verticesOf({ points, normals, colors, radii, edges, faces }) {
  const stride = Object.values(VERTEX).reduce((sum, size) => sum + size);
  const vertices = new Float32Array(stride * (faces ?? points).length);
  let row = 0;
  const write = (index, offset, disc, edge) => {
    for (let c = 0; c < 3; c++) {
      vertices[row + c] = points[3 * index + c] + offset[c];
      vertices[row + 3 + c] = normals[3 * index + c];
      vertices[row + 6 + c] = colors[3 * index + c];
      vertices[row + 9 + c] = disc[c];
    }
    vertices[row + 12] = edge;
    row += stride;
  };
  if (faces) for (const index of faces) write(index, [0, 0, 0], [0, 0, 0], 0);
  for (let index = 0; index < radii.length; index++) {
    const [right, up] = axesAbout(vectorAt(normals, index), [0.48, 0.6, 0.64]);
    const edge = [edges[4 * index], edges[4 * index + 1], edges[4 * index + 2]];
    for (const [x, y] of DISC_CORNERS) {
      const corner = plus(scaled(right, x), up, y);
      write(index, scaled(corner, radii[index]), [x, y, radii[index]], dot(corner, edge) - edges[4 * index + 3]);
    }
  }
  return vertices;
}

// One context draws for all viewers, since a browser allows a page only a few.
class Renderer {
  static shared() {
    if (!Renderer.instance || Renderer.instance.gl?.isContextLost()) Renderer.instance = new Renderer();
    return Renderer.instance;
  }

  constructor() {
    const gl = (this.gl = document.createElement("canvas").getContext("webgl2", { antialias: false, alpha: false }));
    if (!gl) return;
    this.program = gl.createProgram();
    for (const [kind, source] of [[gl.VERTEX_SHADER, VERTEX_SHADER], [gl.FRAGMENT_SHADER, FRAGMENT_SHADER]]) {
      const shader = gl.createShader(kind);
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(this.program, shader);
    }
    gl.linkProgram(this.program);
    gl.useProgram(this.program);
    gl.enable(gl.DEPTH_TEST);
    this.uploaded = new WeakMap();
  }

  upload(shape) {
    const { gl } = this;
    const array = gl.createVertexArray();
    const vertices = verticesOf(shape);
    const count = (shape.faces ?? shape.points).length;
    gl.bindVertexArray(array);
    gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
    gl.bufferData(gl.ARRAY_BUFFER, vertices, gl.STATIC_DRAW);
    let offset = 0;
    for (const [name, size] of Object.entries(VERTEX)) {
      const location = gl.getAttribLocation(this.program, name);
      gl.enableVertexAttribArray(location);
      gl.vertexAttribPointer(location, size, gl.FLOAT, false, vertices.byteLength / count, offset);
      offset += 4 * size;
    }
    this.uploaded.set(shape, { array, count });
  }

  // `screenFromScene` is in pixels from the middle, and all lies within `depth` of it. With `asIds`, the red and green
  // of a pixel number the item there from 1.
  draw(items, screenFromScene, depth, width, height, asIds) {
    const { gl } = this;
    const uniform = (name) => gl.getUniformLocation(this.program, name);
    if (gl.canvas.width !== width || gl.canvas.height !== height) Object.assign(gl.canvas, { width, height });
    gl.viewport(0, 0, width, height);
    gl.clearColor(...Array(3).fill(asIds ? 0 : BACKGROUND), 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    gl.uniform3f(uniform("clipFromScreen"), 2 / width, 2 / height, -1 / depth);
    items.forEach(({ shape, pose = IDENTITY, color, faint }, index) => {
      if (!shape.points.length || (asIds && faint)) return;
      if (!this.uploaded.has(shape)) this.upload(shape);
      const { array, count } = this.uploaded.get(shape);
      // Composed here in double precision, so that map coordinates lose nothing.
      const screenFromShape = compose(screenFromScene, compose(pose, shifted(IDENTITY, shape.centre)));
      gl.uniformMatrix4fv(uniform("screenFromShape"), true, screenFromShape.flat());
      gl.uniform4fv(uniform("tint"), color ? [...scaled(color, 1 / 255), 1] : [0, 0, 0, 0]);
      gl.uniform4fv(uniform("id"), [((index + 1) & 255) / 255, ((index + 1) >> 8) / 255, 0, asIds ? 1 : 0]);
      gl.uniform1i(uniform("faint"), Boolean(faint));
      gl.bindVertexArray(array);
      gl.drawArrays(gl.TRIANGLES, 0, count);
    });
    return gl.canvas;
  }
}

const centreOf = ({ shape, pose = IDENTITY }) => move(pose, shape.centre);

// The canvas takes its size from the page's style. `onpick`, if set, gets the item that was clicked, or undefined.
class Viewer {
  constructor(parent, unit = "") {
    this.canvas = Object.assign(add(parent, "canvas"), { tabIndex: 0 });
    this.canvas.setAttribute("aria-label", "3D view. Arrows turn, Shift and arrows pan, plus and minus zoom, 0 resets.");
    this.unit = unit;
    this.items = [];
    this.linked = [this]; // viewers that move together
    this.view = this.home = { turn: IDENTITY, centre: [0, 0, 0], size: [1, 1] };
    this.labels = []; // those drawn, each with its place
    this.listen();
    new ResizeObserver(() => this.redraw()).observe(this.canvas);
  }

  show(items) {
    this.items = items;
    this.redraw();
  }

  // Fit these items into the view. `turn` gives the screen's axes from the scene's, with z pointing at the eye.
  frame(items, turn) {
    const [low, high] = [Array(3).fill(Infinity), Array(3).fill(-Infinity)];
    for (const { shape, pose = IDENTITY } of items) {
      const turned = compose(turn, pose);
      const count = shape.points.length / 3;
      for (let index = 0; index < count; index += Math.ceil(count / 300)) {
        move(turned, plus(vectorAt(shape.points, index), shape.centre)).forEach((value, c) => {
          [low[c], high[c]] = [Math.min(low[c], value), Math.max(high[c], value)];
        });
      }
    }
    if (low[0] > high[0]) return;
    this.home = { turn, centre: move(inverse(turn), scaled(plus(low, high), 0.5)), size: scaled(plus(high, low, -1), 1.2) };
    this.look(this.home);
  }

  look(change) {
    for (const viewer of this.linked) {
      viewer.view = { ...viewer.view, ...change };
      viewer.redraw();
    }
  }

  // Pixels of the page for a unit of the scene.
  get scale() {
    return Math.min(this.canvas.clientWidth / this.view.size[0], this.canvas.clientHeight / this.view.size[1]);
  }

  turnBy(right, down) {
    this.look({ turn: compose(compose(rotation(1, right / 150), rotation(0, down / 150)), this.view.turn) });
  }

  panBy(right, down) {
    const { turn, centre } = this.view;
    this.look({ centre: plus(centre, move(inverse(turn), [-right, down, 0]), 1 / this.scale) });
  }

  // What lies so far right of the middle and below it stays there.
  zoomBy(factor, right = 0, down = 0) {
    const zoom = (factor * this.home.size[0]) / this.view.size[0];
    if (zoom < 0.05 || zoom > 500) return;
    this.panBy(-right, -down);
    this.look({ size: scaled(this.view.size, 1 / factor) });
    this.panBy(right, down);
  }

  listen() {
    const { canvas } = this;
    let dragged = 0;
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      dragged = 0;
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      dragged += Math.hypot(event.movementX, event.movementY);
      this[event.buttons === 1 && !event.shiftKey ? "turnBy" : "panBy"](event.movementX, event.movementY);
    };
    canvas.onclick = (event) => {
      if (dragged < CLICK_PIXELS && this.onpick) this.onpick(this.itemsInSight()(event.offsetX, event.offsetY));
    };
    canvas.onwheel = (event) => {
      const page = document.documentElement;
      if (page.scrollHeight > page.clientHeight && document.activeElement !== canvas) return; // the wheel scrolls it
      event.preventDefault();
      const factor = Math.exp(-event.deltaY / (event.deltaMode ? 15 : 500));
      this.zoomBy(factor, event.offsetX - canvas.clientWidth / 2, event.offsetY - canvas.clientHeight / 2);
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [-30, 0], ArrowRight: [30, 0], ArrowUp: [0, -30], ArrowDown: [0, 30] }[event.key];
      const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor || event.key === "0")) return;
      event.preventDefault();
      if (step) this[event.shiftKey ? "panBy" : "turnBy"](...step);
      else if (factor) this.zoomBy(factor);
      else this.look(this.home);
    };
  }

  // At the next frame. The canvas is marked busy until its labels are drawn too.
  redraw() {
    this.canvas.ariaBusy = "true";
    cancelAnimationFrame(this.nextFrame);
    clearTimeout(this.nextLabels);
    this.nextFrame = requestAnimationFrame(() => {
      const isDrawn = this.draw();
      this.nextLabels = setTimeout(() => {
        if (isDrawn) this.drawLabels();
        this.canvas.ariaBusy = "false";
      }, LABEL_DELAY_MS);
    });
  }

  render(density, asIds) {
    const { turn, centre } = this.view;
    const scale = density * this.scale;
    const screenFromScene = compose(turn, shifted(IDENTITY, scaled(centre, -1)))
      .map((row, r) => (r < 3 ? scaled(row, scale) : row));
    const depth = Math.max(1e-9, ...this.items.map((item) => distance(centreOf(item), centre) + 2 * item.shape.radius));
    const size = [this.canvas.clientWidth, this.canvas.clientHeight].map((pixels) => Math.round(density * pixels));
    return Renderer.shared().draw(this.items, screenFromScene, scale * depth, ...size, asIds);
  }

  draw() {
    const { canvas } = this;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    if (!width || !height) return false;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const context = Object.assign(canvas.getContext("2d"), { font: "13px sans-serif", textAlign: "center" });
    context.scale(devicePixelRatio, devicePixelRatio);
    if (!Renderer.shared().gl) {
      drawText(context, "The 3D view needs WebGL 2, which this browser has turned off.", width / 2, height / 2);
      return false;
    }
    context.drawImage(this.render(Math.max(devicePixelRatio, 1.5), false), 0, 0, width, height);
    if (this.items.length) drawScale(context, this.scale, this.unit, width, height);
    return true;
  }

  // A function from a place on the canvas to the item that shows there.
  itemsInSight() {
    const { gl } = Renderer.shared();
    if (!gl) return () => undefined;
    const { width, height } = this.render(1, true);
    const pixels = new Uint8Array(4 * width * height);
    gl.readPixels(0, 0, width, height, gl.RGBA, gl.UNSIGNED_BYTE, pixels);
    return (x, y) => {
      const at = 4 * ((height - 1 - Math.floor(y)) * width + Math.floor(x));
      return this.items[pixels[at] + 256 * pixels[at + 1] - 1];
    };
  }

  // Each label lies on a visible part of its own item, and clear of those of larger items.
  drawLabels() {
    this.labels = [];
    if (!this.items.some((item) => item.label)) return;
    const itemAt = this.itemsInSight();
    const places = new Map(this.items.filter((item) => item.label).map((item) => [item, []]));
    for (let y = 12; y < this.canvas.clientHeight; y += 5) {
      for (let x = 0; x < this.canvas.clientWidth; x += 5) places.get(itemAt(x, y))?.push([x, y, 0]);
    }
    const context = this.canvas.getContext("2d");
    for (const [{ label }, seen] of [...places].sort((a, b) => b[1].length - a[1].length)) {
      if (seen.length < 4) break;
      const middle = mean(seen);
      const [x, y] = bestOf(seen, (place) => -distance(place, middle));
      const width = context.measureText(label).width;
      if (this.labels.some((other) => Math.abs(other.x - x) < (other.width + width) / 2 && Math.abs(other.y - y) < 15)) continue;
      this.labels.push({ label, x, y, width });
      drawText(context, label, x, y + 4);
    }
  }
}

function drawText(context, text, x, y) {
  Object.assign(context, { lineWidth: 3, lineJoin: "round", strokeStyle: "white", fillStyle: "#111" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawScale(context, scale, unit, width, height) {
  const longest = width / 4 / scale;
  const decade = 10 ** Math.floor(Math.log10(longest));
  const length = decade * ([5, 2].find((factor) => factor * decade <= longest) ?? 1);
  drawText(context, `${rounded(length)} ${unit}`, 12 + (length * scale) / 2, height - 18);
  context.fillRect(12, height - 12, length * scale, 2);
}
