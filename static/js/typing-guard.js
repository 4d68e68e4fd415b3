// Distinguishes the reading room's one-key commands from text that is typed outside the note by mistake.
//
// The first letter of a sentence looks like a command. So a key acts on the screen at once, but its effect is
// provisional until the keyboard pauses, and is taken back if the keys that follow turn out to be typing.

const QUICK_MS = 350;
const PAUSE_MS = 700;
const PAUSE_AFTER_TYPING_MS = 1500;

const isLetter = (key) => /^\p{L}$/u.test(key);

/**
 * Return whether a key continues a word. Its `kind` is "step" if it answers, skips, undoes or ends,
 * "mark" if it toggles a finding or the confidence, "other" if it has another use, and "stray" if it has none.
 */
function looksLikeTyping({ key, kind, at }, previous) {
  if (kind === "stray") return true;
  if (!previous || previous.key === key) return false;
  if (key === " ") return true;
  const isQuick = at - previous.at < QUICK_MS;
  const followsLetter = isLetter(previous.key) && previous.kind !== "mark";
  if (previous.kind === "step") {
    // A reader may undo a mistake immediately, but needs time to look at the next image before giving any other
    // command.
    if (key === "z" ? followsLetter : isQuick || key === "n") return true;
    return followsLetter && (isLetter(key) || key === "enter");
  }
  // A reader may well adjust the viewer, and then answer with a digit or Enter.
  return followsLetter && (kind === "step" || key === "n") && (isQuick || !/^(\d|enter)$/.test(key));
}

export class TypingGuard {
  #previous = null;
  #isTyping = false;
  #timer = 0;

  /** `keep` makes the latest keys' effects final, and `takeBack` reverses them. */
  constructor({ keep, takeBack }) {
    Object.assign(this, { keep, takeBack });
  }

  /** Return whether this key is a command. */
  admit(key, kind) {
    const press = { key: key.toLowerCase(), kind, at: performance.now() };
    if (this.#previous && press.at - this.#previous.at >= this.#pause) this.settle();
    if (!this.#isTyping && looksLikeTyping(press, this.#previous)) {
      this.#isTyping = true;
      this.takeBack();
    }
    this.#previous = press;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.settle(), this.#pause);
    return !this.#isTyping;
  }

  /** End the current run of keys, and keep its effects. */
  settle() {
    clearTimeout(this.#timer);
    [this.#previous, this.#isTyping] = [null, false];
    this.keep();
  }

  get isTyping() {
    return this.#isTyping;
  }

  get #pause() {
    return this.#isTyping ? PAUSE_AFTER_TYPING_MS : PAUSE_MS;
  }
}
