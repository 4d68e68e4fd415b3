// Uploads a single image as a case. Anything more is uploaded as a batch, with a few files per request.

import { csrfToken } from "./csrf.js";
import { droppedFiles, isZip, pickedFiles } from "./chosen-files.js";

const FILES_A_REQUEST = 20;
const BYTES_A_REQUEST = 32e6;
const PAUSES_MS = [1000, 3000, 8000];
const PATH_LENGTH = 500;

const part = (id) => document.getElementById(id);
const form = part("upload");
const site = form.dataset;
let busy = false;
let resume = null;
let confirmed = [];

class Refused extends Error {}
class SignedOut extends Error {}

function post(url, fields, onProgress) {
  const body = new FormData(form);
  body.set("csrfmiddlewaretoken", csrfToken());
  for (const [name, value] of [...fields, ...confirmed]) body.append(name, value);
  return new Promise((resolve, reject) => {
    // fetch() cannot report an upload's progress.
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
    // The server hangs up on a large upload from someone who is signed out, and the browser hides why.
    request.onerror = async () => {
      const signedOut = (await fetch(`${site.batches}?page_size=1`).catch(() => null))?.status === 401;
      part("signed-out").hidden = !signedOut;
      reject(signedOut ? new SignedOut("Nothing more was sent.") : new Error("The connection was lost."));
    };
    request.onload = () => {
      part("signed-out").hidden = request.status !== 401;
      if (request.status < 300) return resolve(request.response);
      if (request.status === 401) return reject(new SignedOut("Nothing more was sent."));
      const { detail, confirm_with: confirmWith } = request.response ?? {};
      if (confirmWith) return reject(Object.assign(new Refused(detail), { confirmWith }));
      const message = Object.values(request.response ?? {}).flat().join(" ") || `The server answered ${request.status}.`;
      reject(request.status < 500 ? new Refused(message) : new Error(message));
    };
    request.open("POST", url);
    request.send(body);
  });
}

/** Send a request, and retry it if it fails. This is safe because the server ignores a file that it already has. */
async function patiently(send) {
  for (const pause of PAUSES_MS) {
    try {
      return await send();
    } catch (error) {
      if (error instanceof Refused || error instanceof SignedOut) throw error;
      part("sending-text").textContent = `${error.message} Trying again…`;
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }
  return send();
}

function show(text, share) {
  part("sending-text").textContent = text;
  part("sent").value = share;
}

async function tooLarge(file) {
  return file.size > site.filmBytes && (file.size > site.archiveBytes || !(await isZip(file)));
}

async function inRequests(files) {
  const requests = [];
  for (const { file, path } of files) {
    const left = await tooLarge(file);
    const bytes = left ? 0 : file.size;
    let last = requests.at(-1);
    if (!last || last.files >= FILES_A_REQUEST || last.bytes + bytes > BYTES_A_REQUEST) {
      requests.push((last = { fields: [], files: 0, bytes: 0 }));
    }
    const name = path.slice(-PATH_LENGTH);
    last.fields.push(...(left ? [["too_large", name]] : [["files", file], ["paths", name]]));
    last.files += 1;
    last.bytes += bytes;
  }
  return requests;
}

function oneCase({ file }) {
  return async () => {
    const sent = await patiently(() => post(site.cases, [["image", file]], (share) => show("Sending the X-ray…", share)));
    // A vendor's report does not create a case, so it is listed in a batch of its own.
    return sent.id ? `${site.casePages}${sent.id}/` : `${site.batchPages}${sent.batch}/`;
  };
}

/** Return a function that sends the batch, resuming from where its last call stopped. */
async function oneBatch(files) {
  const requests = await inRequests(files);
  const total = requests.reduce((sum, request) => sum + request.bytes, 1);
  let [batch, sentBytes, sentFiles] = [null, 0, 0];
  return async () => {
    batch ??= await post(site.batches, [["expected", files.length]]);
    htmx.ajax("GET", `${site.batchPages}${batch.id}/progress/`, "#live");
    for (; requests.length; requests.shift()) {
      const [{ fields, bytes, files: count }] = requests;
      const text = files.length > 1 ? `Sent ${sentFiles} of ${files.length} files. Keep this page open.` : "Sending…";
      const report = (share) => show(share < 1 || files.length > 1 ? text : "Sent. Unpacking…", (sentBytes + share * bytes) / total);
      await patiently(() => post(`${site.batches}${batch.id}/files/`, fields, report));
      sentBytes += bytes;
      sentFiles += count;
    }
    return `${site.batchPages}${batch.id}/`;
  };
}

async function plan(files) {
  if (!files.length) throw new Refused("No files were found. Choose X-rays, or a folder or ZIP that contains them.");
  if (files.length > site.fewFilms && (form.elements.patient_id.value || form.elements.accession.value)) {
    throw new Refused(`The patient id or accession number that you typed would be applied to all ${files.length} files. Clear it, or upload only that patient’s X-rays.`);
  }
  const [{ file }] = files;
  const single = files.length === 1 && !(await isZip(file)) && !(await tooLarge(file));
  return single ? oneCase(files[0]) : oneBatch(files);
}

/** Upload the chosen files, or resume the last upload if no new files were chosen. */
async function run(chosen) {
  if (busy) return;
  setBusy(true);
  try {
    if (chosen) [resume, confirmed] = [null, []];
    resume ??= await plan(await chosen);
    const page = await resume();
    busy = false;
    location.assign(page);
  } catch (error) {
    setBusy(false);
    part("trouble-text").textContent = error.message;
    part("again").hidden = error instanceof Refused || !resume;
    Object.assign(part("confirm"), { hidden: !error.confirmWith, value: error.confirmWith });
    part("trouble").hidden = false;
  }
}

function setBusy(now) {
  busy = now;
  if (now) form.dataset.unsaved = "";
  part("drop").hidden = now;
  part("sending").hidden = !now;
  part("trouble").hidden = true;
  form.querySelector("fieldset").inert = now;
  show("Getting ready…", 0);
}

for (const button of form.querySelectorAll("[data-picks]")) {
  const input = part(button.dataset.picks);
  button.addEventListener("click", () => input.click());
  input.addEventListener("change", () => {
    run(pickedFiles(input));
    input.value = "";
  });
}
part("again").addEventListener("click", () => run());
part("confirm").addEventListener("click", ({ target }) => {
  confirmed = [[target.value, "true"]];
  run();
});
form.addEventListener("submit", (event) => event.preventDefault());
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    part("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") run(droppedFiles(event.dataTransfer));
  });
}
addEventListener("beforeunload", (event) => busy && event.preventDefault());
addEventListener("pageshow", () => busy || setBusy(false));
