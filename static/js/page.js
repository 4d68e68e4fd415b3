// What every page does.

// Filters make shareable URLs, so leave out the empty ones.
for (const form of document.querySelectorAll("form[data-tidy]")) {
  form.addEventListener("formdata", ({ formData }) => {
    for (const [name, value] of [...formData]) if (value === "") formData.delete(name);
  });
}

document.querySelector("[data-print]")?.addEventListener("click", () => print());

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  const superseded = detail.successful === undefined && !detail.error;
  if (!superseded) document.getElementById("connection").hidden = Boolean(detail.successful);
});
