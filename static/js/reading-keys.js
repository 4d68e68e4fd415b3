// The reading room's keyboard. A shortcut clicks the control that names it in `aria-keyshortcuts`.

import { TypingGuard } from "./typing-guard.js";

const VIEWER_KEYS = /^[-+=awtir]$/i;
const STEPS = "[data-label], #skip, #undo, #finish-button";
const MARKS = "[data-finding], #confidence";

const part = (id) => document.getElementById(id);
const controlFor = (key) => part("room").querySelector(`[aria-keyshortcuts="${CSS.escape(key)}" i]`);

function kindOf(key, control) {
  if (control) return control.matches(STEPS) ? "step" : control.matches(MARKS) ? "mark" : "other";
  return VIEWER_KEYS.test(key) || key === "Enter" ? "other" : "stray";
}

function activate(control) {
  if (control.matches("select")) control.selectedIndex = (control.selectedIndex + 1) % control.length;
  else if (control.matches("textarea")) control.focus();
  else control.click();
}

/**
 * Listen to the keyboard. `provisionally(action)` runs a shortcut's action so that `takeBack()` can reverse it
 * until `keep()` is called. `submitNote()` is called when Enter is pressed in the note.
 */
export function listenToKeys({ viewer, provisionally, keep, takeBack, submitNote }) {
  const [note, help, ending] = [part("note"), part("help"), part("ending")];
  const guard = new TypingGuard({ keep, takeBack });
  let wasPressedInNote = false;

  function inNote(event) {
    guard.settle();
    if (event.isComposing || (event.key !== "Escape" && (event.key !== "Enter" || event.shiftKey))) return;
    event.preventDefault();
    note.blur();
    if (event.key === "Enter") submitNote();
  }

  function inEndingDialog(event) {
    if (event.key === "Enter" && !guard.isTyping) return guard.settle();
    guard.admit(event.key, "stray");
    event.preventDefault();
  }

  function inRoom(event) {
    const { key, target } = event;
    const focused = (key === "Enter" && target.closest("button, a")) || (key === " " && target.closest("button, select"));
    const control = focused || controlFor(key);
    if (!guard.admit(key, kindOf(key, control))) return event.preventDefault();
    part("typing").hidden = true;
    if (focused) return;
    if (!control) return viewer.handleKey(event);
    event.preventDefault();
    if (key !== "Enter") return provisionally(() => activate(control));
    guard.settle(); // No sentence starts with Enter.
    activate(control);
  }

  function onKey(event) {
    const { key, target, repeat } = event;
    if (event.ctrlKey || event.metaKey || event.altKey) return repeat && key === "Enter" && event.preventDefault();
    const isText = key.length === 1 || key === "Enter" || key === "Backspace";
    if (!repeat) wasPressedInNote = target === note;
    // A key that is held down acts once, unless it is editing the note or adjusting the viewer.
    const mayRepeat = target === note ? wasPressedInNote && key !== "Enter" : VIEWER_KEYS.test(key);
    if (repeat && isText && !mayRepeat) event.preventDefault();
    else if (target === note) inNote(event);
    else if (help.open || key === "Escape") guard.settle();
    else if (!isText) ending.open || viewer.handleKey(event);
    else if (ending.open) inEndingDialog(event);
    else inRoom(event);
  }

  document.addEventListener("keydown", onKey);
  document.addEventListener("pointerdown", () => guard.settle(), { capture: true });
  // A clicked button must not keep the focus, or the next Enter or space would press it again.
  document.addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur(), { capture: true });
}
