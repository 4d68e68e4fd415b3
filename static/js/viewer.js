// Window and level, zoom, pan, rotation and invert, on a canvas.

import { drawOverlay } from "./overlay.js";
import { crop, toneTable } from "./picture.js";

const ZOOM_STEP = 1.25;
const MOST_ZOOM = 40;
const DRAG_FOR_WHOLE_WINDOW = 400;
const KEY_STEP = 30;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = { "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", a: "actualSize", w: "nextPreset", t: "rotate", i: "invert", r: "reset" };
// Level and width as shares of the film's own window, since a radiograph's values have no fixed scale.
const PRESETS = { default: [0.5, 1], lung: [0.35, 0.65], mediastinum: [0.75, 0.55], bone: [0.65, 0.75] };

export class Viewer {
  #pointers = new Map();
  #scratch = new OffscreenCanvas(1, 1);
  #tool = "window";
  #frame = 0;

  constructor(root) {
    this.root = root;
    this.canvas = root.querySelector("canvas");
    this.#listenToTools();
    this.#listenToPointers();
    this.canvas.addEventListener("keydown", (event) => this.handleKey(event));
    new ResizeObserver(() => this.#redraw()).observe(this.canvas);
  }

  show(picture) {
    this.picture = picture;
    this.#part("message").hidden = true;
    this.reset();
    this.#draw();
  }

  say(message) {
    this.picture = null;
    Object.assign(this.#part("message"), { textContent: message, hidden: false });
    this.#draw();
  }

  setOverlay(overlay) {
    this.overlay = overlay;
    this.#part("outline").parentElement.hidden = !overlay.outline.length;
    this.#redraw();
  }

  reset() {
    this.view = { inverted: false, zoom: 1, turns: 0, x: 0, y: 0 };
    this.#preset("default");
  }

  nextPreset() {
    const names = Object.keys(PRESETS);
    this.#preset(names[(names.indexOf(this.#part("preset").value) + 1) % names.length]);
  }

  rotate() {
    const scale = this.view.zoom * this.#fit();
    this.view.turns = (this.view.turns + 1) % 4;
    if (this.view.zoom !== 1) this.view.zoom = scale / this.#fit();
    this.#redraw();
  }

  actualSize() {
    this.view.zoom = 1 / this.#fit();
    this.#redraw();
  }

  invert() {
    this.view.inverted = !this.view.inverted;
    this.#redraw();
  }

  zoomIn() {
    this.#zoom(ZOOM_STEP);
  }

  zoomOut() {
    this.#zoom(1 / ZOOM_STEP);
  }

  handleKey(event) {
    if (!this.picture || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
    const [x, y] = (ARROWS[event.key] ?? []).map((sign) => sign * KEY_STEP);
    const action = KEYS[event.key.toLowerCase()];
    if (action) this[action]();
    else if (x === undefined) return;
    else if (event.shiftKey) this.#window(x, y);
    else this.#pan(-x, -y);
    event.preventDefault();
  }

  #part(name) {
    return this.root.querySelector(`[data-${name}]`);
  }

  #preset(name) {
    const [[black, white], [level, width]] = [this.picture.window, PRESETS[name]];
    Object.assign(this.view, { level: black + level * (white - black), width: width * (white - black) });
    this.#part("preset").value = name;
    this.#redraw();
  }

  /** The canvas's width and height along the film's own axes. */
  #room() {
    const { width, height } = this.canvas;
    return this.view.turns % 2 ? { width: height, height: width } : { width, height };
  }

  #fit() {
    const room = this.#room();
    return Math.min(room.width / this.picture.width, room.height / this.picture.height);
  }

  #listenToTools() {
    this.root.addEventListener("input", ({ target }) => {
      if (target !== this.#part("preset")) return this.#redraw();
      if (this.picture) this.#preset(target.value);
      this.canvas.focus(); // or the next key would choose another preset
    });
    this.root.addEventListener("click", ({ target }) => {
      if (target.dataset.do && this.picture) this[target.dataset.do]();
      if (!target.dataset.tool) return;
      this.#tool = target.dataset.tool;
      for (const button of this.root.querySelectorAll("[data-tool]")) button.ariaPressed = button === target;
    });
  }

  #listenToPointers() {
    const on = (type, listener) => this.canvas.addEventListener(type, (event) => this.picture && listener(event));
    on("contextmenu", (event) => event.preventDefault());
    on("dblclick", () => this.reset());
    on("wheel", (event) => {
      event.preventDefault();
      this.#zoom(ZOOM_STEP ** -Math.max(-1, Math.min(1, event.deltaY / (event.deltaMode ? 3 : 100))), event);
    });
    on("pointerdown", (event) => {
      this.canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    });
    on("pointermove", (event) => this.#drag(event));
    this.canvas.addEventListener("lostpointercapture", (event) => this.#pointers.delete(event.pointerId));
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    this.#pointers.set(event.pointerId, event);
    const other = [...this.#pointers.values()].find((pointer) => pointer !== event);
    const [x, y] = [event.clientX - before.clientX, event.clientY - before.clientY];
    if (other) {
      const apart = (finger) => Math.hypot(finger.clientX - other.clientX, finger.clientY - other.clientY) || 1;
      this.#zoom(apart(event) / apart(before), other);
    } else if (this.#tool === "pan" || event.shiftKey || event.buttons > 1) this.#pan(x, y);
    else this.#window(x, y);
  }

  #window(x, y) {
    const view = this.view;
    view.width = Math.min(2 ** (this.picture.bits + 2), Math.max(1, view.width * 2 ** (x / (DRAG_FOR_WHOLE_WINDOW / 2))));
    view.level += (y * view.width) / DRAG_FOR_WHOLE_WINDOW;
    this.#part("preset").value = "";
    this.#redraw();
  }

  #pan(x, y) {
    this.view.x += x;
    this.view.y += y;
    this.#redraw();
  }

  /** Keeps the point under `pointer` where it is. */
  #zoom(factor, pointer) {
    const view = this.view;
    const box = this.canvas.getBoundingClientRect();
    const x = pointer ? pointer.clientX - box.left - box.width / 2 : 0;
    const y = pointer ? pointer.clientY - box.top - box.height / 2 : 0;
    const zoom = Math.min(MOST_ZOOM, Math.max(0.5, view.zoom * factor));
    Object.assign(view, { zoom, x: x + ((view.x - x) * zoom) / view.zoom, y: y + ((view.y - y) * zoom) / view.zoom });
    this.#redraw();
  }

  #redraw() {
    this.#frame ||= requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    cancelAnimationFrame(this.#frame);
    this.#frame = 0;
    const { canvas, picture, view } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    this.#part("readout").textContent = "";
    if (!picture) return;
    const [scale, room, angle] = [view.zoom * this.#fit(), this.#room(), (view.turns * Math.PI) / 2];
    const panned = new DOMMatrix().rotate(-90 * view.turns).scale(devicePixelRatio).transformPoint({ x: view.x, y: view.y });
    const film = { width: picture.width * scale, height: picture.height * scale };
    film.left = Math.round((room.width - film.width) / 2 + panned.x);
    film.top = Math.round((room.height - film.height) / 2 + panned.y);
    const context = canvas.getContext("2d");
    context.translate(canvas.width / 2, canvas.height / 2);
    context.rotate(angle);
    context.translate(-room.width / 2, -room.height / 2);
    this.#drawFilm(context, film, room);
    if (this.overlay) {
      context.imageSmoothingQuality = "high";
      drawOverlay(context, this.overlay, film, this.#part("heat").value / 100, this.#part("outline").checked);
    }
    this.root.querySelector('[data-do="invert"]').ariaPressed = view.inverted;
    const [width, level, percent] = [view.width, view.level, 100 * scale].map(Math.round);
    this.#part("readout").textContent = `W ${width} · L ${level} · ${percent}%${view.turns ? ` · turned ${90 * view.turns}°` : ""}`;
  }

  /** Tones only what is in view, from the smallest copy that still has a pixel for each on the screen. */
  #drawFilm(context, film, room) {
    const { picture, view } = this;
    const source = picture.levels.findLast((level) => level.width >= film.width) ?? picture.levels[0];
    const [across, down] = [film.width / source.width, film.height / source.height];
    const left = Math.max(0, Math.floor(-film.left / across));
    const top = Math.max(0, Math.floor(-film.top / down));
    const columns = Math.min(source.width, Math.ceil((room.width - film.left) / across)) - left;
    const rows = Math.min(source.height, Math.ceil((room.height - film.top) / down)) - top;
    if (!(columns > 0 && rows > 0)) return;
    const tones = toneTable(picture.bits, view.level, view.width, view.inverted);
    Object.assign(this.#scratch, { width: columns, height: rows });
    this.#scratch.getContext("2d").putImageData(crop(source, left, top, columns, rows, tones), 0, 0);
    context.drawImage(this.#scratch, film.left + left * across, film.top + top * down, columns * across, rows * down);
  }
}
