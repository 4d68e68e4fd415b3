// Lists the study's other views and the patient's earlier X-rays, and opens one of them beside the main image.

import { loadPicture } from "./picture.js";

export class Companions {
  #strip = document.querySelector("#lightbox .strip");
  #open = null;
  #viewer;

  constructor(viewer) {
    this.#viewer = viewer;
  }

  /** List the images and open the first, which is the study's other view if there is one. */
  list(images) {
    this.#strip.replaceChildren(...images.map((image) => this.#button(image)));
    this.#strip.hidden = !images.length;
    this.#show(images[0] ?? null);
  }

  #button(image) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "small", value: image.id });
    button.append(Object.assign(new Image(32, 32), { src: image.thumbnail, alt: "" }), image.caption);
    button.addEventListener("click", () => this.#show(image === this.#open ? null : image));
    return button;
  }

  async #show(image) {
    this.#open = image;
    for (const button of this.#strip.children) button.ariaPressed = button.value === image?.id;
    if (!image) return this.#viewer.closeBeside();
    this.#viewer.showBeside(image.caption, { message: "Loading the image…" });
    const content = await loadPicture(image.pixels).then(
      (picture) => ({ picture }),
      ({ message }) => ({ message }),
    );
    if (image === this.#open) this.#viewer.showBeside(image.caption, content);
  }
}
