// The rows that confirm labels, and the threshold's place in the URL.

// A row is replaced by its reply, so a click that comes before that is repeated on the new row.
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
    // After a refusal the user has something to read first.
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
