// One image on a canvas, with its own window, level and rotation. The viewer supplies the zoom and the pan.

import { drawOverlay } from "./overlay.js";
import { crop, toneTable } from "./picture.js";

const DRAG_FOR_WHOLE_WINDOW = 400;
// Each preset is a level and a width, as shares of the image's own window, because an X-ray's values have no fixed scale.
export const PRESETS = { default: [0.5, 1], lung: [0.35, 0.65], mediastinum: [0.75, 0.55], bone: [0.65, 0.75] };

export class Pane {
  #scratch = new OffscreenCanvas(1, 1);
  picture = null;
  turns = 0;

  constructor(root) {
    this.root = root;
    this.canvas = root.querySelector("canvas");
  }

  show(picture) {
    Object.assign(this, { picture, turns: 0 });
    this.root.querySelector("[data-message]").hidden = true;
    this.usePreset("default");
  }

  /** Show a message in place of the image. */
  say(message) {
    this.picture = null;
    Object.assign(this.root.querySelector("[data-message]"), { textContent: message, hidden: false });
  }

  usePreset(name) {
    const [[black, white], [level, width]] = [this.picture.window, PRESETS[name]];
    Object.assign(this, { level: black + level * (white - black), width: width * (white - black) });
  }

  /** Change the window's width by a horizontal drag, and its level by a vertical one. */
  dragWindow(x, y) {
    this.width = Math.min(2 ** (this.picture.bits + 2), Math.max(1, this.width * 2 ** (x / (DRAG_FOR_WHOLE_WINDOW / 2))));
    this.level += (y * this.width) / DRAG_FOR_WHOLE_WINDOW;
  }

  /** Return the image's size in its own pixels, along the screen's axes. */
  get size() {
    return this.#turned(this.picture);
  }

  /** Return the greatest height, in device pixels, at which the whole image fits. */
  get fittingHeight() {
    const { clientWidth, clientHeight } = this.canvas;
    return devicePixelRatio * Math.min(clientHeight, (clientWidth * this.size.height) / this.size.width);
  }

  #turned({ width, height }) {
    return this.turns % 2 ? { width: height, height: width } : { width, height };
  }

  /** Draw the image `height` device pixels high, moved by `x` and `y` CSS pixels from the centre. */
  draw({ height, x, y, inverted }, overlay) {
    const { canvas, picture, turns } = this;
    const readout = this.root.querySelector("[data-readout]");
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(canvas.clientHeight * devicePixelRatio);
    readout.textContent = "";
    if (!picture || !canvas.height) return;
    const [scale, room] = [height / this.size.height, this.#turned(canvas)];
    const panned = new DOMMatrix().rotate(-90 * turns).scale(devicePixelRatio).transformPoint({ x, y });
    const box = { width: picture.width * scale, height: picture.height * scale };
    box.left = Math.round((room.width - box.width) / 2 + panned.x);
    box.top = Math.round((room.height - box.height) / 2 + panned.y);
    const context = canvas.getContext("2d");
    context.translate(canvas.width / 2, canvas.height / 2);
    context.rotate((turns * Math.PI) / 2);
    context.translate(-room.width / 2, -room.height / 2);
    this.#drawPixels(context, box, room, inverted);
    if (overlay) {
      context.imageSmoothingQuality = "high";
      drawOverlay(context, overlay, box, overlay.opacity, overlay.isOutlined);
    }
    const [width, level, percent] = [this.width, this.level, 100 * scale].map(Math.round);
    readout.textContent = `W ${width} · L ${level} · ${percent}%${turns ? ` · turned ${90 * turns}°` : ""}`;
  }

  /** Apply the window only to the part in view, using the smallest copy that has a pixel for each one on the screen. */
  #drawPixels(context, box, room, inverted) {
    const { picture } = this;
    const source = picture.levels.findLast((level) => level.width >= box.width) ?? picture.levels[0];
    const [across, down] = [box.width / source.width, box.height / source.height];
    const left = Math.max(0, Math.floor(-box.left / across));
    const top = Math.max(0, Math.floor(-box.top / down));
    const columns = Math.min(source.width, Math.ceil((room.width - box.left) / across)) - left;
    const rows = Math.min(source.height, Math.ceil((room.height - box.top) / down)) - top;
    if (!(columns > 0 && rows > 0)) return;
    const tones = toneTable(picture.bits, this.level, this.width, inverted);
    Object.assign(this.#scratch, { width: columns, height: rows });
    this.#scratch.getContext("2d").putImageData(crop(source, left, top, columns, rows, tones), 0, 0);
    context.drawImage(this.#scratch, box.left + left * across, box.top + top * down, columns * across, rows * down);
  }
}
