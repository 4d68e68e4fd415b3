// Tracks the reading room's queue of images and saves its steps (answers, skips and undos). Steps are saved in order,
// while the reader looks at the next image.

import { csrfToken } from "./csrf.js";
import { Drafts } from "./drafts.js";

const PATIENCE_MS = 20_000;
const NO_REPLY = "The server did not reply.";

export class ReadingSession {
  /** The server's latest reply: the next images, the last step and the counts. */
  known = { films: [], last: null, done: 0, skipped: 0, remaining: 0, to_go: "0" };
  /** Images to show before those from the server, because their answers were undone or could not be saved. */
  returned = [];
  drafts = new Drafts();
  /** While this is true, a new step waits for `release` or `cancel` before it is sent. */
  isHolding = false;
  #held = null;
  #steps = [];
  #saving = new Set();
  #unreported = new Set();
  #requests = Promise.resolve();
  #failures = 0;

  /** `changed` is called after every reply, with a message if something was not saved. */
  constructor(reader, changed) {
    this.reader = reader;
    this.changed = changed;
  }

  get busy() {
    return this.#saving.size > 0;
  }

  get images() {
    const elsewhere = [...this.returned, ...this.#saving].map(({ id }) => id);
    return [...this.returned, ...this.known.films.filter(({ id }) => !elsewhere.includes(id))];
  }

  resume(url) {
    this.#enqueue(async () => this.changed((await this.#post(url, {})).error));
  }

  /** Report that an image is on the screen. A report that fails is sent again with the next one. */
  noteShown(image) {
    for (const url of this.#unreported.add(image.shown)) {
      this.#fetch(url, {}).then(({ ok }) => ok && this.#unreported.delete(url), () => {});
    }
  }

  /** Answer or skip an image. `words` describes the step in messages. */
  take(image, url, fields, words) {
    const step = { image, url, draft: this.drafts.of(image) };
    const forget = () => (this.#steps = this.#steps.filter((each) => each !== step));
    const save = async () => {
      if (image.undoing?.failed) {
        forget();
        return `${image.name}, ${words}: not saved, because the undo before it failed.`;
      }
      const { error, film: now, needs_reason: needsReason } = await this.#post(url, { ...fields, state: image.state });
      const isBack = this.returned.some(({ id }) => id === image.id);
      if (error ? now === null : url === image.answer && !isBack) this.drafts.discard(image);
      if (!error) return;
      step.failed = true;
      forget();
      if (now !== null && !isBack) this.drafts.change(image, step.draft);
      if (now !== null) this.#bringBack({ ...(now ?? image), needsReason });
      return `${image.name}, ${words}: not saved. ${error}`;
    };
    this.#dropReturned(image);
    this.#steps.push(step);
    this.#send(image, save, () => {
      forget();
      if (!image.undoing?.failed) this.#bringBack(image);
    });
  }

  /** Bring the last step's image back at once, so that the next key applies to it. Return it, if there is one. */
  undo() {
    const { last } = this.known;
    const step = this.#steps.pop() ?? (last && !this.busy ? { image: last.film, draft: last.draft, isOld: true } : null);
    if (!step) return null;
    // An answer that is given before the server replies depends on this undo, and is dropped if it fails.
    const undoing = { failed: false };
    const image = { ...step.image, undoing };
    const withdraw = () => {
      this.#dropReturned(image);
      if (step.draft && step.url !== image.skip) this.drafts.discard(image);
    };
    const save = async () => {
      const { error, film: now } = await this.#post(image.undo, {});
      const at = this.returned.findIndex(({ id }) => id === image.id);
      if (!error && now && at >= 0 && step.isOld) this.returned[at] = now;
      if (!error || step.failed) return;
      undoing.failed = true;
      withdraw();
      if (now === undefined) this.#steps.push(step);
      return `${image.name} was not undone. ${error}`;
    };
    if (step.draft) this.drafts.change(image, step.draft);
    this.#bringBack(image);
    this.#send(image, save, () => {
      if (step.failed) return;
      withdraw();
      this.#steps.push(step);
    });
    return image;
  }

  /** Send the step that is being held, if there is one. */
  release() {
    this.#held?.send();
    this.#held = null;
  }

  /** Reverse the step that is being held, and return whether there was one. */
  cancel() {
    const held = this.#held;
    this.#held = null;
    held?.cancel();
    return Boolean(held);
  }

  /** Wait for every step, and return whether they were all saved. */
  async settled() {
    const before = this.#failures;
    this.release();
    await this.#requests;
    return this.#failures === before;
  }

  #dropReturned(image) {
    this.returned = this.returned.filter(({ id }) => id !== image.id);
  }

  #bringBack(image) {
    this.#dropReturned(image);
    this.returned.unshift(image);
  }

  #enqueue(request) {
    this.#requests = this.#requests.then(request);
  }

  /** Queue `save`, which returns a message if it fails. `reverse` is called in its place if the step is cancelled. */
  #send(image, save, reverse) {
    const saving = { id: image.id };
    this.release();
    this.#saving.add(saving);
    this.#held = {
      send: () =>
        this.#enqueue(async () => {
          const complaint = await save();
          this.#saving.delete(saving);
          if (complaint) this.#failures += 1;
          this.changed(complaint);
        }),
      cancel: () => {
        this.#saving.delete(saving);
        reverse();
      },
    };
    if (!this.isHolding) this.release();
  }

  #fetch(url, fields) {
    const all = Object.entries({ ...fields, reader: this.reader, csrfmiddlewaretoken: csrfToken() });
    const body = new URLSearchParams(all.flatMap(([name, values]) => [values].flat().map((value) => [name, value])));
    return fetch(url, { method: "POST", body, redirect: "manual", keepalive: true, signal: AbortSignal.timeout(PATIENCE_MS) });
  }

  async #post(url, fields) {
    try {
      const response = await this.#fetch(url, fields);
      this.signedOut = response.type === "opaqueredirect";
      if (this.signedOut) return { error: "You are signed out." };
      const reply = await response.json();
      if (response.ok) this.known = reply;
      return reply;
    } catch {
      return { error: NO_REPLY };
    }
  }
}
