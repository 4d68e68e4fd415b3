// The study's other views and the patient's earlier X-rays: a strip of thumbnails, and one open beside the main image.

import { loadPicture } from "./picture.js";
import { Viewer } from "./viewer.js";

export class Companions {
  #root = document.getElementById("lightbox");
  #strip = this.#root.querySelector(".strip");
  #open = null;
  #viewer = null;

  /** List the images and open the first, which is the study's other view if there is one. */
  list(films) {
    this.#strip.replaceChildren(...films.map((film) => this.#button(film)));
    this.#strip.hidden = !films.length;
    this.#show(films[0] ?? null);
  }

  #button(film) {
    const button = Object.assign(document.createElement("button"), { type: "button", className: "small", value: film.id });
    button.append(Object.assign(new Image(32, 32), { src: film.thumbnail, alt: "" }), film.caption);
    button.addEventListener("click", () => this.#show(film === this.#open ? null : film));
    return button;
  }

  async #show(film) {
    this.#open = film;
    for (const button of this.#strip.children) button.ariaPressed = button.value === film?.id;
    if (!film) return this.#viewer?.root.remove();
    const viewer = (this.#viewer ??= new Viewer(document.importNode(this.#root.querySelector("template").content.firstElementChild, true)));
    this.#root.querySelector(".panes").append(viewer.root);
    viewer.root.querySelector("[data-caption]").textContent = film.caption;
    viewer.say("Loading the image…");
    try {
      const picture = await loadPicture(film.pixels);
      if (film === this.#open) viewer.show(picture);
    } catch (error) {
      if (film === this.#open) viewer.say(error.message);
    }
  }
}
