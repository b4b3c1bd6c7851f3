// The chosen frame: the camera's image beside the shapes, coloured by their error.

const rgb = (color) => `rgb(${color})`;

function addSwatch(parent, text, background, className = "") {
  const entry = add(parent, "span");
  add(entry, "i", "", className).style.background = background;
  entry.append(text);
}

class FramePanel {
  constructor(parent, timeline) {
    this.timeline = timeline;
    this.caption = Object.assign(add(parent, "p", "", "chosen"), { role: "status" });
    this.panels = add(parent, "div", "", "panels");
    if (!timeline.pictures.length) this.panels.style.display = "none";
    const [left, right] = [add(this.panels, "figure"), add(this.panels, "figure")];
    this.picture = add(add(left, "div", "", "stage"), "div", "", "picture");
    add(left, "figcaption", "The camera's image or depth, with each mask's outline. Red is a bad or missed object.");
    this.viewer = new Viewer(add(right, "div", "", "stage"), "m");
    this.key = add(right, "figcaption", "", "key");
  }

  // A long bag has a picture only of the worst frame in each stretch, so that of the nearest stands in.
  show(point, start) {
    const { pictures } = this.timeline;
    const picture = point.reason ? undefined : bestOf(pictures, ({ number }) => -Math.abs(number - point.number));
    const camera = point.camera && ` of ${point.camera}`;
    this.caption.replaceChildren();
    add(this.caption, "b", `Stamp ${stampText(point.stamp)}${camera}, ${(point.time - start).toFixed(2)} s after the first frame. `);
    this.caption.append(this.describe(point, picture));
    this.panels.style.visibility = picture ? "" : "hidden";
    if (picture && picture !== this.shown) this.draw(picture);
  }

  describe(point, picture) {
    if (point.reason) return `${point.count > 1 ? `Here ${point.count} frames were dropped` : "Dropped"}: ${point.reason}.`;
    const parts = [`${point.objects} object${point.objects === 1 ? "" : "s"}`, point.f1 === null ? "not checked" : `F1 ${score(point.f1)}`];
    const isOwn = picture.number === point.number;
    const text = [...parts, ...point.faults, ...point.warnings, isOwn && picture.why_empty].filter(Boolean).join("; ");
    return isOwn ? `${text}.` : `${text}. Below is the nearest frame that was kept, with stamp ${stampText(picture.stamp)}.`;
  }

  draw(picture) {
    this.shown = picture;
    this.picture.replaceChildren();
    const image = Object.assign(add(this.picture, "img"), { src: picture.image, alt: `The frame at stamp ${stampText(picture.stamp)}` });
    image.onload = () => this.picture.style.setProperty("--shape", image.naturalWidth / image.naturalHeight);
    const overlay = addSvg(this.picture, "svg", { viewBox: "0 0 1 1", preserveAspectRatio: "none" });
    for (const { label, state, lines } of picture.outlines) {
      for (const line of lines) addSvg(overlay, "polygon", { class: state, points: line.join(" ") });
      const [x, y] = [0, 1].map((axis) => lines[0].map((place) => place[axis])).map((values) => 50 * (Math.min(...values) + Math.max(...values)));
      Object.assign(add(this.picture, "span", label, state).style, { left: `${x}%`, top: `${y}%` });
    }
    const hasMoved = JSON.stringify(this.viewer.view) !== JSON.stringify(this.viewer.home);
    this.viewer.show(picture.shapes.map(({ shape, label }) => ({ shape: unpack(shape), label })));
    if (!hasMoved) this.viewer.frame(this.viewer.items, picture.turn);
    this.drawKey(picture.against);
  }

  drawKey(against) {
    const { key } = DATA;
    this.key.replaceChildren();
    if (against === "truth") {
      add(this.key, "span", "Distance from the true surface:");
      for (const [mm, color] of Object.entries(key.scale)) addSwatch(this.key, `${mm} mm`, rgb(color));
    } else {
      add(this.key, "span", against === "view" ? "Earlier shapes against this view:" : "Shapes against this frame's own depth:");
      addSwatch(this.key, "confirmed", rgb(key.confirmed));
      addSwatch(this.key, "seen through", rgb(key.refuted));
    }
    addSwatch(this.key, "not checked", rgb(key.unchecked));
    if (against !== "depth") addSwatch(this.key, "real surface that no shape has", rgb(key.lacking));
    add(this.key, "span", "Drag to turn; click, then scroll to zoom.");
  }
}
