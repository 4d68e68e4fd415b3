// The notes and marks that a reader has not yet saved, kept in this tab so that they survive a reload.
// They can hold patient details, so every page loads this module, which erases them once their author has signed out.

const KEY = "drafts";
const user = document.querySelector("[data-drafts-of]").dataset.draftsOf;
const signOuts = new BroadcastChannel("signed-out");

function load() {
  try {
    const stored = JSON.parse(sessionStorage.getItem(KEY));
    return stored?.user === user ? stored.rooms : {};
  } catch {
    return {};
  }
}

function store(rooms) {
  try {
    if (Object.keys(rooms).length) sessionStorage.setItem(KEY, JSON.stringify({ user, rooms }));
    else sessionStorage.removeItem(KEY);
  } catch {
    // The browser's storage is full or disabled, so drafts last only as long as the page.
  }
}

store(load());
signOuts.onmessage = () => store({});
if (!user) signOuts.postMessage("");

/** One reading room's drafts, each `{ note, marks, confidence }`, by the id of its image. */
export class Drafts {
  #room = location.pathname;
  #drafts = load()[this.#room] ?? {};

  get hasWork() {
    return Object.values(this.#drafts).some(({ note, marks }) => note.trim() || marks.length);
  }

  /** Return the image's draft. A disputed image starts with the findings that all of its readers marked. */
  of(image) {
    return this.#drafts[image.id] ?? { note: "", marks: image.marks };
  }

  change(image, changes) {
    this.#drafts[image.id] = { ...this.of(image), ...changes };
    this.#save();
  }

  discard(image) {
    delete this.#drafts[image.id];
    this.#save();
  }

  discardAll() {
    this.#drafts = {};
    this.#save();
  }

  #save() {
    const rooms = { ...load(), [this.#room]: this.#drafts };
    if (!Object.keys(this.#drafts).length) delete rooms[this.#room];
    store(rooms);
  }
}
