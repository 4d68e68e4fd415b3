// The reading room's screen and keys. A film stays on screen until its reader acts on it.

import { Companions } from "./companions.js";
import { refreshToken } from "./csrf.js";
import { loadPicture } from "./picture.js";
import { ReadingSession } from "./reading-session.js";
import { Viewer } from "./viewer.js";

// A press this soon after a film appears was meant for the one before.
const SLIP_MS = 350;
const SLIP_AFTER_A_SURPRISE_MS = 800;

const part = (id) => document.getElementById(id);
// Only a validation asks for a confidence.
const [room, note, confidence] = [part("room"), part("note"), part("confidence")];
const answers = [...room.querySelectorAll("[data-label]")];
const viewer = new Viewer(part("viewer"));
const companions = new Companions();
const session = new ReadingSession(room.dataset.reader, replied);
const pictures = new Map();
let current = null;
let chosen = null;
let switched = null;
let deafUntil = 0;
let shownAt = 0;
let ending = false;

function replied(complaint) {
  part("signed-out").hidden = !session.signedOut;
  if (complaint) complain(complaint);
  const [first] = session.films;
  const isWriting = chosen || note.value || document.activeElement === note;
  const wasWithdrawn = current?.wasUndone && first?.id !== current.id;
  if (first && first.id === current?.id && session.returned.length) describe(Object.assign(current, first));
  else if (!current || wasWithdrawn || (complaint && session.returned.length && !isWriting)) {
    present(first, complaint ? SLIP_AFTER_A_SURPRISE_MS : SLIP_MS);
  }
  render();
}

function complain(message) {
  const error = part("error");
  error.textContent = message && `${error.textContent} ${message}`.trim();
  error.hidden = !message;
  part("last").textContent = "";
}

function render() {
  const { known, films } = session;
  const wanted = [...films, current, known.last?.film].filter(Boolean);
  for (const id of pictures.keys()) if (!session.busy && !wanted.some((film) => film.id === id)) pictures.delete(id);
  if (room.dataset.showing) loadAhead();
  const finished = !current && !session.busy && "error" in known;
  part("finished").hidden = !finished;
  part("finished-text").textContent = leftOver(known);
  part("finish-button").classList.toggle("primary", finished);
  part("skip").disabled = !current;
  part("tally").textContent = `${known.done} ${part("tally").dataset.done} · ${known.to_go} to go`;
  Object.assign(part("progress"), { max: known.done + known.remaining || 1, value: known.done });
  if (!current) viewer.say(session.busy ? "Loading the next film…" : "");
}

function leftOver({ remaining, skipped }) {
  const notes = [skipped && `You skipped ${skipped}.`, remaining > skipped && `Colleagues are reading ${remaining - skipped}.`];
  return notes.filter(Boolean).join(" ") || part("finished-text").dataset.allRead;
}

function picture(film) {
  if (!pictures.has(film.id)) {
    pictures.set(film.id, loadPicture(film.pixels));
    pictures.get(film.id).catch(() => pictures.delete(film.id));
  }
  return pictures.get(film.id);
}

// Only once the film in hand is on screen, which would otherwise share the server with them.
const loadAhead = () => session.films.forEach(picture);

const needsReason = () => current.needsReason || current.reads.length > 0;

function describe(film) {
  part("name").textContent = film.name;
  part("facts").textContent = film.facts;
  part("seen").hidden = !film.seen;
  part("dispute").hidden = !film.reads.length;
  part("reads").replaceChildren(...film.reads.map(readLine));
  choose(chosen);
}

async function present(next, deafFor) {
  const film = next && { ...next };
  [current, chosen, switched] = [film, null, null];
  delete room.dataset.showing;
  part("current").hidden = !film;
  companions.list(film?.companions ?? []);
  if (confidence) confidence.value = "";
  note.blur();
  note.value = session.notes.get(film?.id) ?? "";
  if (!film) return;
  describe(film);
  viewer.say("Loading the film…");
  try {
    const loaded = await picture(film);
    if (current !== film) return;
    viewer.show(loaded);
    room.dataset.showing = film.id;
    shownAt = performance.now();
    deafUntil = shownAt + deafFor;
    loadAhead();
  } catch (error) {
    if (current === film) viewer.say(`${error.message} Skip it, or reload the page.`);
  }
}

function readLine({ reader, label, note: text }) {
  return Object.assign(document.createElement("li"), { textContent: `${reader}: ${label}${text && ` (${text})`}` });
}

const nameOf = (button) => button.firstChild.textContent.trim();

function choose(button) {
  chosen = button;
  for (const each of answers) each.ariaPressed = chosen && each === chosen;
  part("note-label").textContent = chosen ? `Reason for ${nameOf(chosen)}` : needsReason() ? "Reason" : "Note (optional)";
}

const isDeliberate = () => performance.now() >= deafUntil;

function moveOn(url, fields, words) {
  complain("");
  part("last").textContent = `${current.name}: ${words}`;
  session.take(current, url, fields, words);
  deafUntil = performance.now() + SLIP_MS;
  present(session.films[0], SLIP_MS);
  render();
}

function answer(button) {
  if (!current || room.dataset.showing !== current.id || !isDeliberate()) return;
  if (needsReason() && !/\p{L}/u.test(note.value)) {
    choose(button);
    note.focus();
    return;
  }
  const study = confidence && { confidence: confidence.value, seconds: (performance.now() - shownAt) / 1000 };
  moveOn(current.answer, { label: button.dataset.label, note: note.value.trim(), ...study }, nameOf(button));
}

const controlFor = (key) => room.querySelector(`[aria-keyshortcuts="${CSS.escape(key.toUpperCase())}"]`);

/** Before a reason is begun, 1, 2 and 3 still choose the answer, unless what follows shows a number. */
function keyBeforeReason(event) {
  const before = switched;
  if (event.key.length > 1 || !chosen || note.value) return;
  switched = null;
  if (/^[123]$/.test(event.key)) {
    event.preventDefault();
    switched = { from: chosen, key: event.key };
    choose(controlFor(event.key));
  } else if (before && !/\p{L}/u.test(event.key)) {
    choose(before.from);
    note.value = before.key;
  }
}

for (const button of answers) button.addEventListener("click", () => answer(button));
part("skip").addEventListener("click", () => isDeliberate() && moveOn(current.skip, {}, "skipped"));
part("undo").addEventListener("click", () => {
  complain("");
  if (!session.undo()) return complain(session.busy ? "The last undo is still being saved." : "There is nothing to undo.");
  part("last").textContent = `${session.films[0].name}: undone`;
  present({ ...session.films[0], wasUndone: true }, 0);
  render();
});
part("help-button").addEventListener("click", () => part("help").showModal());
part("finish").addEventListener("submit", async (event) => {
  event.preventDefault();
  if (ending) return;
  ending = true;
  if (await session.settled()) {
    refreshToken(event.target);
    event.target.submit();
  } else complain("The session has not ended.");
  ending = false;
});
note.addEventListener("input", () => session.notes.set(current.id, note.value));
note.addEventListener("keydown", (event) => {
  keyBeforeReason(event);
  if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey)) return;
  event.preventDefault();
  switched = null;
  note.blur();
  if (event.key === "Enter" && chosen) answer(chosen);
});
document.addEventListener("keydown", (event) => {
  if (event.target === note || part("help").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = controlFor(event.key);
  if (!control) return viewer.handleKey(event);
  event.preventDefault();
  if (event.repeat) return;
  if (control === confidence) confidence.selectedIndex = (confidence.selectedIndex + 1) % confidence.length;
  else control === note ? control.focus() : control.click();
});
addEventListener("beforeunload", (event) => session.busy && event.preventDefault());

session.resume(room.dataset.resume);
