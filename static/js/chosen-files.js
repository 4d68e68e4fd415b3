// Turns the files from a file picker or a drag and drop into a flat list of { file, path }.

export function pickedFiles(input) {
  return [...input.files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));
}

export async function droppedFiles({ items }) {
  // The dropped items are valid only during the event, so read them all before the first await.
  const dropped = [...items].filter((item) => item.kind === "file").map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
  const found = [];
  for (const [entry, file] of dropped) {
    if (entry?.isDirectory) await walk(entry, found);
    else found.push({ file, path: file.name });
  }
  return found;
}

async function walk(entry, found) {
  if (entry.isFile) {
    found.push({ file: await new Promise((resolve, reject) => entry.file(resolve, reject)), path: entry.fullPath.slice(1) });
    return;
  }
  const reader = entry.createReader();
  const readSome = () => new Promise((resolve, reject) => reader.readEntries(resolve, reject));
  for (let some = await readSome(); some.length; some = await readSome()) {
    for (const child of some) await walk(child, found);
  }
}

export async function isZip(file) {
  return (await file.slice(0, 2).text()) === "PK";
}
