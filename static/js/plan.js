// Shows the pass criteria of only those findings that a validation's plan asks about.

for (const box of document.querySelectorAll('[name="plan-findings"]')) {
  const criteria = document.querySelector(`[data-finding="${box.value}"]`);
  const update = () => (criteria.hidden = criteria.disabled = !box.checked);
  box.addEventListener("change", update);
  update();
}
