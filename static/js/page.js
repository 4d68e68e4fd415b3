// Behaviour that is shared by every page.

import { refreshToken } from "./csrf.js";

// How long to ignore a repeated submission: long enough to catch a double click, and short enough to allow a retry.
const SENT_FOR_MS = 3000;

const part = (id) => document.getElementById(id);

// Leave empty filters out of the URL, so that it is short enough to share.
for (const form of document.querySelectorAll("form[data-tidy]")) {
  form.addEventListener("formdata", ({ formData }) => {
    const filled = [...formData].filter(([, value]) => value !== "");
    for (const name of [...formData.keys()]) formData.delete(name);
    for (const [name, value] of filled) formData.append(name, value);
  });
}

// A sidebar has room to list the menu's main groups in full. The menu of a narrow screen keeps them folded.
if (matchMedia("(width > 68rem)").matches) {
  for (const group of document.querySelectorAll("[data-open-when-wide]")) group.open = true;
}

// A form that comes back with an error may be far down the page.
document.querySelector("form :is(.errorlist, .notice.bad:not([hidden]))")?.scrollIntoView({ block: "center" });

document.querySelector("[data-print]")?.addEventListener("click", () => print());

const sent = new WeakMap();
document.addEventListener(
  "submit",
  (event) => {
    const { target: form, submitter } = event;
    if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return event.preventDefault();
    refreshToken(form);
    if (form.method !== "post") return;
    // Block a second submission. The browser would show only its response, and the first response may contain a token
    // that is shown only once.
    const last = sent.get(form);
    if (last?.submitter === submitter && event.timeStamp < last.at + SENT_FOR_MS) event.preventDefault();
    else sent.set(form, { submitter, at: event.timeStamp });
  },
  { capture: true },
);

// A button that starts slow work names the notice to show until the next page arrives.
document.addEventListener("submit", ({ submitter, defaultPrevented }) => {
  if (submitter?.dataset.busy && !defaultPrevented) part(submitter.dataset.busy).hidden = false;
});
addEventListener("pageshow", () => {
  for (const button of document.querySelectorAll("[data-busy]")) part(button.dataset.busy).hidden = true;
});

const hasUnsavedWork = () =>
  document.querySelector("[data-unsaved]") || [...document.querySelectorAll("textarea")].some((note) => note.value);

document.addEventListener("htmx:beforeOnLoad", (event) => {
  const signedOut = event.detail.xhr.status === 401;
  part("signed-out").hidden = !signedOut;
  if (signedOut && hasUnsavedWork()) event.preventDefault();
});

let unanswered = false;
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const superseded = detail.successful === undefined && !detail.error;
  if (superseded) return;
  // A successful background poll does not mean that the user's failed action was saved, so it leaves the warning up.
  if (detail.requestConfig.verb === "post") unanswered = !detail.successful;
  part("connection").hidden = Boolean(detail.successful) && !unanswered;
});
