import { Companions } from "./companions.js";
import { loadOverlay } from "./overlay.js";
import { loadPicture } from "./picture.js";
import { Viewer } from "./viewer.js";

const root = document.getElementById("viewer");
if (root) {
  const viewer = new Viewer(root);
  if (root.dataset.overlay) loadOverlay(root.dataset.overlay).then((overlay) => viewer.setOverlay(overlay));
  loadPicture(root.dataset.pixels).then(
    (picture) => viewer.show(picture),
    (error) => viewer.say(`${error.message} Reload the page to try again.`),
  );
  new Companions(viewer).list(JSON.parse(document.getElementById("companions").textContent));
}
