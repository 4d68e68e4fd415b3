// The reading room's screen, for routine reading and for validations. An image stays until its reader acts on it.

import { Companions } from "./companions.js";
import { refreshToken } from "./csrf.js";
import { loadPicture } from "./picture.js";
import { listenToKeys } from "./reading-keys.js";
import { ReadingSession } from "./reading-session.js";
import { Viewer } from "./viewer.js";

// A key press this soon after an image appears is assumed to be meant for the previous image.
const SLIP_MS = 350;
const SLIP_AFTER_A_SURPRISE_MS = 800;
const WITHOUT_FINDINGS = ["normal", "unreadable"];

const part = (id) => document.getElementById(id);
// Only a validation asks for a confidence.
const [room, note, confidence] = [part("room"), part("note"), part("confidence")];
const answers = [...room.querySelectorAll("[data-label]")];
const findings = [...room.querySelectorAll("[data-finding]")];
const viewer = new Viewer(part("viewer"));
const companions = new Companions(viewer);
const session = new ReadingSession(room.dataset.reader, replied);
const { drafts } = session;
const pictures = new Map();
let current = null;
// The chosen answer, while the reader types the reason that it requires.
let chosen = null;
// Each image's earlier marks and confidence, to restore if the latest keys turn out to be typing rather than commands.
const beforeKeys = new Map();
let deafUntil = 0;
let shownAt = 0;
let ending = false;

const nameOf = (button) => button.firstChild.textContent.trim();
const codeOf = (button) => button.dataset.finding;
const marked = () => findings.filter((button) => drafts.of(current).marks.includes(codeOf(button)));
const needsReason = () => current.needsReason || current.reads.length > 0;
const isDeliberate = () => performance.now() >= deafUntil;
const canAnswer = () => current && room.dataset.showing === current.id && isDeliberate();

function replied(complaint) {
  part("signed-out").hidden = !session.signedOut;
  if (complaint) complain(complaint);
  const [first] = session.images;
  const isWorking = current && (chosen || note.value || marked().length || document.activeElement === note);
  const mustMove = !current || current.undoing?.failed;
  if (!mustMove && first?.id === current.id && session.returned.length) describe(Object.assign(current, first));
  else if (mustMove || (complaint && session.returned.length && !isWorking)) {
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
  const { known, images } = session;
  const wanted = [...images, current, known.last?.film].filter(Boolean);
  for (const id of pictures.keys()) if (!session.busy && !wanted.some((image) => image.id === id)) pictures.delete(id);
  if (room.dataset.showing) preload();
  const finished = !current && !session.busy && "error" in known;
  part("finished").hidden = !finished;
  part("finished-text").textContent = leftOver(known);
  part("finish-button").classList.toggle("primary", finished);
  part("skip").disabled = !current;
  part("tally").textContent = `${known.done} ${part("tally").dataset.done} · ${known.to_go} to go`;
  Object.assign(part("progress"), { max: known.done + known.remaining || 1, value: known.done });
  if (!current) viewer.say(session.busy ? "Loading the next image…" : "");
}

function leftOver({ remaining, skipped }) {
  const notes = [skipped && `You skipped ${skipped}.`, remaining > skipped && `Colleagues are reading ${remaining - skipped}.`];
  return notes.filter(Boolean).join(" ") || part("finished-text").dataset.allRead;
}

function picture(image) {
  if (!pictures.has(image.id)) {
    pictures.set(image.id, loadPicture(image.pixels));
    pictures.get(image.id).catch(() => pictures.delete(image.id));
  }
  return pictures.get(image.id);
}

// Called only once the current image is on the screen, so that the next ones do not slow it down.
const preload = () => session.images.forEach(picture);

function readLine({ reader, answer: given, note: text }) {
  return Object.assign(document.createElement("li"), { textContent: `${reader}: ${given}${text && ` (${text})`}` });
}

function describe(image) {
  part("name").textContent = image.name;
  part("facts").textContent = image.facts;
  Object.assign(part("seen"), { hidden: !image.why_not_blind, textContent: `Not blind: ${image.why_not_blind}` });
  part("dispute").hidden = !image.reads.length;
  part("differences").textContent = image.differences && `They differ on: ${image.differences}.`;
  part("reads").replaceChildren(...image.reads.map(readLine));
  showAnswer();
}

function showAnswer() {
  for (const button of findings) button.ariaPressed = marked().includes(button);
  for (const button of answers) button.ariaPressed = chosen?.dataset.label ? button === chosen : null;
  const reason = chosen?.dataset.label ? `Reason for ${nameOf(chosen)}` : "Reason";
  part("note-label").textContent = needsReason() ? reason : "Note (optional)";
  part("contradiction").hidden = true;
}

async function present(next, deafFor) {
  const image = next && { ...next };
  [current, chosen] = [image, null];
  delete room.dataset.showing;
  part("current").hidden = !image;
  companions.list(image?.companions ?? []);
  if (confidence) confidence.value = (image && drafts.of(image).confidence) ?? "";
  note.blur();
  note.value = image ? drafts.of(image).note : "";
  if (!image) return;
  describe(image);
  viewer.say("Loading the image…");
  try {
    const loaded = await picture(image);
    if (current !== image) return;
    viewer.show(loaded);
    room.dataset.showing = image.id;
    shownAt = performance.now();
    deafUntil = shownAt + deafFor;
    session.noteShown(image);
    preload();
  } catch (error) {
    if (current === image) viewer.say(`${error.message} Skip it, or reload the page.`);
  }
}

function moveOn(url, fields, words) {
  complain("");
  part("typing").hidden = true;
  part("last").textContent = `${current.name}: ${words}`;
  session.take(current, url, fields, words);
  for (const id of beforeKeys.keys()) if (id !== current.id) beforeKeys.delete(id);
  deafUntil = performance.now() + SLIP_MS;
  present(session.images[0], SLIP_MS);
  render();
}

function toggle(button) {
  // Accept a mark even just after the image appears, because ignoring it would save the finding as absent.
  if (!current) return;
  const marks = findings.filter((each) => marked().includes(each) !== (each === button)).map(codeOf);
  drafts.change(current, { marks });
  showAnswer();
}

function answer(button) {
  if (!canAnswer()) return;
  const { label } = button.dataset;
  const names = marked().map(nameOf);
  if (names.length && WITHOUT_FINDINGS.includes(label)) {
    const textContent = `You marked ${names.join(" and ")}, so the image cannot be ${label}. Change your answer or remove the mark.`;
    Object.assign(part("contradiction"), { textContent, hidden: false }).scrollIntoView({ block: "nearest" });
  } else if (needsReason() && !/\p{L}/u.test(note.value)) {
    chosen = button;
    showAnswer();
    note.focus();
  } else {
    const fields = { label, note: note.value.trim(), asked: findings.map(codeOf), marked: marked().map(codeOf) };
    const study = confidence && { confidence: confidence.value, seconds: (performance.now() - shownAt) / 1000 };
    const words = [...(label ? [nameOf(button)] : []), ...names].join(", ") || "no finding present";
    moveOn(current.answer, { ...fields, ...study }, words);
  }
}

function keepConfidence() {
  if (!confidence || !current || confidence.value === String(drafts.of(current).confidence ?? "")) return;
  drafts.change(current, { confidence: confidence.value });
}

function undo() {
  complain("");
  const image = session.undo();
  if (!image) return complain(session.busy ? "The last undo is still being saved." : "There is nothing to undo.");
  beforeKeys.clear();
  part("last").textContent = `${image.name}: undone`;
  present(image, 0);
  render();
}

function askBeforeEnding() {
  part("unsaved").hidden = !drafts.hasWork;
  part("ending").showModal();
}

async function end() {
  if (ending) return;
  ending = true;
  if (await session.settled()) {
    drafts.discardAll();
    refreshToken(part("finish"));
    part("finish").submit();
  } else complain("The session has not ended.");
  ending = false;
}

for (const button of answers) button.addEventListener("click", () => answer(button));
for (const button of findings) button.addEventListener("click", () => toggle(button));
part("skip").addEventListener("click", () => isDeliberate() && moveOn(current.skip, {}, "skipped"));
part("undo").addEventListener("click", undo);
part("help-button").addEventListener("click", () => part("help").showModal());
part("end-now").addEventListener("click", end);
part("finish-button").addEventListener("click", (event) => {
  event.preventDefault();
  const wasByKey = event.detail === 0;
  if (wasByKey || drafts.hasWork) askBeforeEnding();
  else end();
});
confidence?.addEventListener("change", keepConfidence);
note.addEventListener("input", () => drafts.change(current, { note: note.value }));
addEventListener("beforeunload", (event) => {
  session.release();
  if (session.busy) event.preventDefault();
});

listenToKeys({
  viewer,
  submitNote: () => chosen && answer(chosen),
  provisionally(action) {
    if (current && !beforeKeys.has(current.id)) {
      beforeKeys.set(current.id, { image: current, marks: drafts.of(current).marks, level: confidence?.value });
    }
    session.isHolding = true;
    action();
    session.isHolding = false;
    keepConfidence();
  },
  keep() {
    beforeKeys.clear();
    session.release();
  },
  takeBack() {
    part("ending").close();
    part("typing").hidden = false;
    for (const { image, marks } of beforeKeys.values()) drafts.change(image, { marks });
    if (session.cancel()) {
      part("last").textContent = "";
      present(session.images[0], SLIP_MS);
      render();
    } else if (current) showAnswer();
    if (confidence && beforeKeys.has(current?.id)) confidence.value = beforeKeys.get(current.id).level;
    keepConfidence();
    beforeKeys.clear();
  },
});

session.resume(room.dataset.resume);
