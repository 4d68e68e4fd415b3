// The reading room. An answer shows the next film at once, and is saved behind it, in order.

import { Companions } from "./companions.js";
import { loadPicture } from "./picture.js";
import { Viewer } from "./viewer.js";

// A second press this soon is a slip: nobody has read the new film yet.
const DOUBLE_PRESS_MS = 350;
const NOT_SAVED = "Your last answer was not saved: the server did not reply, or you are signed out. Try again or reload.";

const part = (id) => document.getElementById(id);
const room = part("room");
const viewer = new Viewer(part("viewer"));
const companions = new Companions();
const pictures = new Map();
const unsaved = new Set();
let state = { films: [], done: 0, skipped: 0, remaining: 0 };
let current = null;
let chosen = null;
let requests = Promise.resolve();
let lastPress = -Infinity;

function send(url, fields = {}, film = null) {
  const body = new URLSearchParams({ ...fields, csrfmiddlewaretoken: part("finish").elements.csrfmiddlewaretoken.value });
  requests = requests.then(async () => {
    try {
      const response = await fetch(url, { method: "POST", body, redirect: "error", keepalive: true });
      state = await response.json();
      if (state.error) complain(state.error);
    } catch {
      complain(film ? NOT_SAVED : "The server did not reply, or you are signed out. Try again or reload.");
    }
    unsaved.delete(film?.id);
    render();
  });
}

function complain(message) {
  Object.assign(part("error"), { textContent: message, hidden: !message });
  part("last").textContent = "";
}

function render() {
  const films = state.films.filter((film) => !unsaved.has(film.id));
  for (const id of pictures.keys()) if (!state.films.some((film) => film.id === id)) pictures.delete(id);
  for (const film of films) if (!pictures.has(film.id)) pictures.set(film.id, preload(film));
  if (films[0]?.id !== current?.id || films[0]?.reads.length !== current?.reads.length) present(films[0]);
  const finished = !films.length && !unsaved.size;
  part("finished").hidden = !finished;
  part("finished-text").textContent = leftOver();
  part("finish-button").classList.toggle("primary", finished);
  part("skip").disabled = !current;
  part("tally").textContent = `${state.done} read in this session · ${state.remaining} to go`;
  Object.assign(part("progress"), { max: state.done + state.remaining || 1, value: state.done });
  if (!current) viewer.say(finished ? "" : "Loading the next film…");
}

function leftOver() {
  const withOthers = state.remaining - state.skipped;
  const notes = [state.skipped && `You skipped ${state.skipped}.`, withOthers > 0 && `Colleagues are reading ${withOthers}.`];
  return notes.filter(Boolean).join(" ") || "Every scored case has your read, or all the reads that it needs.";
}

function preload(film) {
  const picture = loadPicture(film.pixels);
  picture.catch(() => pictures.delete(film.id));
  return picture;
}

async function present(film) {
  [current, chosen] = [film, null];
  delete room.dataset.showing;
  part("current").hidden = !film;
  companions.list(film?.companions ?? []);
  if (!film) return;
  part("name").textContent = film.name;
  part("facts").textContent = film.facts;
  part("seen").hidden = !film.seen;
  part("dispute").hidden = !film.reads.length;
  part("note-label").textContent = film.reads.length ? "Reason" : "Note (optional)";
  part("note").value = "";
  part("reads").replaceChildren(...film.reads.map(readLine));
  markChoice();
  viewer.say("Loading the film…");
  try {
    const picture = await pictures.get(film.id);
    if (current !== film) return;
    viewer.show(picture);
    room.dataset.showing = film.id;
    lastPress = performance.now();
  } catch (error) {
    if (current === film) viewer.say(`${error.message} Skip it, or reload the page.`);
  }
}

function readLine({ reader, label, note }) {
  return Object.assign(document.createElement("li"), { textContent: `${reader}: ${label}${note && ` (${note})`}` });
}

function markChoice() {
  for (const button of room.querySelectorAll("[data-label]")) button.ariaPressed = chosen && button === chosen;
}

function isDeliberate() {
  return performance.now() - lastPress > DOUBLE_PRESS_MS;
}

function moveOn(url, fields, words) {
  lastPress = performance.now();
  complain("");
  part("last").textContent = `${current.name}: ${words}`;
  unsaved.add(current.id);
  send(url, fields, current);
  part("note").blur();
  render();
}

function answer(button) {
  if (!current || room.dataset.showing !== current.id || !isDeliberate()) return;
  const note = part("note").value.trim();
  if (current.reads.length && !note) {
    chosen = button;
    markChoice();
    part("note").focus();
  } else moveOn(current.answer, { label: button.dataset.label, note }, button.firstChild.textContent.trim());
}

for (const button of room.querySelectorAll("[data-label]")) button.addEventListener("click", () => answer(button));
part("skip").addEventListener("click", () => isDeliberate() && moveOn(current.skip, {}, "skipped"));
part("undo").addEventListener("click", () => {
  complain("");
  part("last").textContent = "Undone.";
  send(room.dataset.undo);
});
part("help-button").addEventListener("click", () => part("help").showModal());
part("finish").addEventListener("submit", async (event) => {
  event.preventDefault();
  await requests;
  part("finish").submit();
});
part("note").addEventListener("keydown", (event) => {
  if (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey)) return;
  event.preventDefault();
  part("note").blur();
  if (event.key === "Enter" && chosen) answer(chosen);
});
document.addEventListener("keydown", (event) => {
  if (event.target === part("note") || part("help").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = [...room.querySelectorAll("[aria-keyshortcuts]")].find((each) => each.getAttribute("aria-keyshortcuts") === event.key.toUpperCase());
  if (!control) return viewer.handleKey(event);
  event.preventDefault();
  if (!event.repeat) control === part("note") ? control.focus() : control.click();
});
addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

send(room.dataset.resume);
