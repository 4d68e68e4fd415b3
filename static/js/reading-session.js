// What the reading room has sent and will show. A step is saved behind the next film, in order.

import { csrfToken } from "./csrf.js";

const PATIENCE_MS = 20_000;
const NO_REPLY = "The server did not reply.";

export class ReadingSession {
  /** The server's last word: the next films, the last step and the counts. */
  known = { films: [], last: null, done: 0, skipped: 0, remaining: 0, to_go: "0" };
  /** Films that come before the server's: undone, or not saved. */
  returned = [];
  notes = new Map();
  #steps = [];
  #saving = new Map();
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

  get films() {
    const isAhead = (film) => !this.#saving.has(film.id) && !this.returned.some(({ id }) => id === film.id);
    return [...this.returned, ...this.known.films.filter(isAhead)];
  }

  resume(url) {
    this.#enqueue(async () => this.changed((await this.#post(url, {})).error));
  }

  /** Answers or skips the film, as it was shown. */
  take(film, url, fields, words) {
    const step = { film };
    this.returned = this.returned.filter(({ id }) => id !== film.id);
    this.#steps.push(step);
    this.#send(film, url, { ...fields, state: film.state }, ({ error, film: now, needs_reason: needsReason }) => {
      if (!error) return;
      step.failed = true;
      this.#steps = this.#steps.filter((each) => each !== step);
      if (now !== null) this.#bringBack({ ...(now ?? film), needsReason });
      return `${film.name}, ${words}: not saved. ${error}`;
    });
  }

  /** Brings the last step's film back at once, so that the next key is for it. False if there is none. */
  undo() {
    const { last } = this.known;
    const step = this.#steps.pop() ?? (this.busy ? null : last);
    if (!step) return false;
    const { film } = step;
    if (step === last) this.notes.set(film.id, last.note);
    this.#bringBack(film);
    this.#send(film, film.undo, {}, ({ error, film: now }) => {
      const at = this.returned.findIndex(({ id }) => id === film.id);
      if (!error && now && at >= 0 && step === last) this.returned[at] = now;
      if (!error || step.failed) return;
      this.returned = this.returned.filter(({ id }) => id !== film.id);
      if (now === undefined && at >= 0) this.#steps.push(step);
      return `${film.name} was not undone. ${error}`;
    });
    return true;
  }

  /** Whether all that was under way has been saved. */
  async settled() {
    const before = this.#failures;
    await this.#requests;
    return this.#failures === before;
  }

  #bringBack(film) {
    this.returned = [film, ...this.returned.filter(({ id }) => id !== film.id)];
  }

  #enqueue(request) {
    this.#requests = this.#requests.then(request);
  }

  #send(film, url, fields, done) {
    const mark = {};
    this.#saving.set(film.id, mark);
    this.#enqueue(async () => {
      const complaint = done(await this.#post(url, fields));
      if (this.#saving.get(film.id) === mark) this.#saving.delete(film.id);
      if (complaint) this.#failures += 1;
      this.changed(complaint);
    });
  }

  async #post(url, fields) {
    const body = new URLSearchParams({ ...fields, reader: this.reader, csrfmiddlewaretoken: csrfToken() });
    try {
      const response = await fetch(url, { method: "POST", body, redirect: "manual", keepalive: true, signal: AbortSignal.timeout(PATIENCE_MS) });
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
