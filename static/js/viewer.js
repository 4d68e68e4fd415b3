// The viewer has one toolbar for one or two panes. The images are shown at the same height, and zoom and pan together.
// Rotation, and a drag that changes the window, apply only to the pane that was last touched.

import { Pane, PRESETS } from "./pane.js";

const ZOOM_STEP = 1.25;
const MOST_ZOOM = 40;
const KEY_STEP = 30;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const KEYS = { "+": "zoomIn", "=": "zoomIn", "-": "zoomOut", a: "actualSize", w: "nextPreset", t: "rotate", i: "invert", r: "reset" };
const START = { inverted: false, zoom: 1, x: 0, y: 0 };

export class Viewer {
  #pointers = new Map();
  #tool = "window";
  #frame = 0;
  #view = { ...START };
  #main;
  #other;
  #active;
  #overlay;

  constructor(root) {
    this.root = root;
    this.#main = this.#paneOf(root.querySelector(".stage"));
    this.#other = this.#paneOf(document.importNode(root.querySelector("template").content.firstElementChild, true));
    this.#activate(this.#main);
    this.#listenToTools();
  }

  show(picture) {
    this.#main.show(picture);
    this.#activate(this.#main);
    this.reset();
    this.#draw();
  }

  /** Show a message in place of the main image. */
  say(message) {
    this.#main.say(message);
    this.#draw();
  }

  /** Open the second pane, with an image or with a message in its place. */
  showBeside(caption, { picture, message }) {
    const pane = this.#other;
    if (!pane.root.isConnected) this.#main.root.after(pane.root);
    pane.root.querySelector("[data-caption]").textContent = caption;
    if (picture) {
      pane.show(picture);
      pane.usePreset(this.#part("preset").value || "default");
    } else pane.say(message);
    this.#draw();
  }

  closeBeside() {
    this.#other.say("");
    this.#other.root.remove();
    this.#activate(this.#main);
    this.#redraw();
  }

  setOverlay(overlay) {
    this.#overlay = overlay;
    this.#part("outline").parentElement.hidden = !overlay.outline.length;
    this.#redraw();
  }

  reset() {
    this.#view = { ...START };
    for (const pane of this.#shown) pane.turns = 0;
    this.#preset("default");
  }

  nextPreset() {
    const names = Object.keys(PRESETS);
    this.#preset(names[(names.indexOf(this.#part("preset").value) + 1) % names.length]);
  }

  rotate() {
    const scale = this.#view.zoom * this.#fit();
    this.#active.turns = (this.#active.turns + 1) % 4;
    if (this.#view.zoom !== 1) this.#view.zoom = scale / this.#fit();
    this.#redraw();
  }

  actualSize() {
    this.#view.zoom = 1 / this.#fit();
    this.#redraw();
  }

  invert() {
    this.#view.inverted = !this.#view.inverted;
    this.#redraw();
  }

  zoomIn() {
    this.#zoom(ZOOM_STEP);
  }

  zoomOut() {
    this.#zoom(1 / ZOOM_STEP);
  }

  handleKey(event) {
    if (!this.#active.picture || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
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

  get #shown() {
    return [this.#main, this.#other].filter((pane) => pane.picture);
  }

  /** Return the height, in device pixels, at which every image fits its pane. */
  get #commonHeight() {
    // A pane that is hidden for printing has no height.
    return Math.min(...this.#shown.map((pane) => pane.fittingHeight || Infinity));
  }

  /** Return the active image's magnification when the zoom is 1. */
  #fit() {
    return this.#commonHeight / this.#active.size.height;
  }

  #activate(pane) {
    this.#active = pane;
    for (const each of [this.#main, this.#other]) each.root.classList.toggle("active", each === pane);
  }

  #preset(name) {
    for (const pane of this.#shown) pane.usePreset(name);
    this.#part("preset").value = name;
    this.#redraw();
  }

  #listenToTools() {
    this.root.addEventListener("input", ({ target }) => {
      if (target !== this.#part("preset")) return this.#redraw();
      this.#preset(target.value);
      this.#active.canvas.focus(); // Otherwise the next key press would choose another preset.
    });
    this.root.addEventListener("click", ({ target }) => {
      if (!this.#active.picture) this.#activate(this.#main);
      if (target.dataset.do && this.#active.picture) this[target.dataset.do]();
      if (!target.dataset.tool) return;
      this.#tool = target.dataset.tool;
      for (const button of this.root.querySelectorAll("[data-tool]")) button.ariaPressed = button === target;
    });
  }

  #paneOf(element) {
    const pane = new Pane(element);
    const on = (type, listener) => pane.canvas.addEventListener(type, (event) => pane.picture && listener(event));
    on("contextmenu", (event) => event.preventDefault());
    on("dblclick", () => this.reset());
    on("focus", () => this.#activate(pane));
    on("keydown", (event) => this.handleKey(event));
    on("wheel", (event) => {
      event.preventDefault();
      this.#zoom(ZOOM_STEP ** -Math.max(-1, Math.min(1, event.deltaY / (event.deltaMode ? 3 : 100))), event);
    });
    on("pointerdown", (event) => {
      this.#activate(pane);
      pane.canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
    });
    on("pointermove", (event) => this.#drag(event));
    pane.canvas.addEventListener("lostpointercapture", (event) => this.#pointers.delete(event.pointerId));
    new ResizeObserver(() => this.#redraw()).observe(pane.canvas);
    return pane;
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
    if (!this.#active.picture) return;
    this.#active.dragWindow(x, y);
    this.#part("preset").value = "";
    this.#redraw();
  }

  #pan(x, y) {
    this.#view.x += x;
    this.#view.y += y;
    this.#redraw();
  }

  /** Zoom by this factor, keeping the point under `pointer` where it is. */
  #zoom(factor, pointer) {
    const view = this.#view;
    const box = pointer?.target.getBoundingClientRect();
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
    const view = { ...this.#view, height: this.#view.zoom * this.#commonHeight };
    const overlay = this.#overlay && { ...this.#overlay, opacity: this.#part("heat").value / 100, isOutlined: this.#part("outline").checked };
    this.#main.draw(view, overlay);
    this.#other.draw(view);
    this.root.querySelector('[data-do="invert"]').ariaPressed = view.inverted;
  }
}
