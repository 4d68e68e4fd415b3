// Queues clicks on the dashboard's label buttons, and keeps the Threshold tab's values in the URL.

// Confirming a label replaces the whole row with the server's reply. A click made while that request is
// pending is stored here, and is repeated on the new row.
const waiting = new Map();

document.addEventListener(
  "click",
  (event) => {
    const button = event.target.closest("#results tr button[name=label]");
    const row = button?.closest("tr");
    if (!row?.querySelector(".htmx-request")) return;
    event.preventDefault();
    waiting.set(row.id, button.id);
  },
  { capture: true },
);

function clickAgain(failed) {
  for (const [id, button] of waiting) {
    const row = document.getElementById(id);
    if (row?.querySelector(".htmx-request")) continue;
    waiting.delete(id);
    // If the server refused the first click, drop the second so that the user can read the error.
    if (failed || !row?.querySelector(".error")) document.getElementById(button)?.click();
  }
}

document.addEventListener("htmx:afterSettle", () => clickAgain(false));
document.addEventListener("htmx:sendError", () => setTimeout(() => clickAgain(true)));

document.querySelector("form[data-in-url]")?.addEventListener("input", ({ currentTarget }) => {
  const values = new URLSearchParams(new FormData(currentTarget));
  history.replaceState(null, "", `?${values}`);
  for (const carried of document.querySelectorAll("[data-carried]")) carried.value = values.get(carried.name);
});
