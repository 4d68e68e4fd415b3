// An image at full resolution and depth, as classifier/imaging/picture.py sends it.

const NEWLINE = 10;
const SMALLEST_LEVEL = 1024;
const PATIENCE_MS = 60_000;

/** Fetch the image, trying again while the server answers 202 because a worker is still preparing it. */
async function whenMade(url) {
  for (let waited = 0; waited < PATIENCE_MS; ) {
    const response = await fetch(url, { redirect: "error" });
    if (response.status !== 202) return response;
    const pause = Math.min(1000, 60 + waited / 5);
    await new Promise((resolve) => setTimeout(resolve, pause));
    waited += pause;
  }
  throw new Error("No worker has prepared the image. Ask an admin to look at the status page.");
}

export async function loadPicture(url) {
  const response = await whenMade(url);
  if (response.status === 409) throw new Error(await response.text());
  if (!response.ok) throw new Error(`The image could not be loaded (${response.status}).`);
  const buffer = await response.arrayBuffer();
  const start = new Uint8Array(buffer).indexOf(NEWLINE) + 1;
  const { width, height, bits, window } = JSON.parse(new TextDecoder().decode(buffer.slice(0, start)));
  const pixels = new (bits === 8 ? Uint8Array : Uint16Array)(buffer.slice(start));
  if (pixels.length !== width * height) throw new Error("The image arrived incomplete.");
  for (let row = 0; row < pixels.length; row += width) {
    for (let at = row + 1; at < row + width; at++) pixels[at] += pixels[at - 1];
  }
  // Keep copies at successively halved sizes, so that the cost of a redraw depends on the screen's size, not the
  // image's.
  const levels = [{ pixels, width, height }];
  for (let last = levels[0]; Math.max(last.width, last.height) > SMALLEST_LEVEL && Math.min(last.width, last.height) > 1; ) {
    levels.push((last = halve(last)));
  }
  return { width, height, bits, window, levels };
}

function halve({ pixels, width, height }) {
  const half = { width: width >> 1, height: height >> 1 };
  half.pixels = new pixels.constructor(half.width * half.height);
  for (let y = 0, to = 0; y < half.height; y++) {
    for (let x = 0, from = 2 * y * width; x < half.width; x++, from += 2) {
      half.pixels[to++] = (pixels[from] + pixels[from + 1] + pixels[from + width] + pixels[from + width + 1] + 2) >> 2;
    }
  }
  return half;
}

/** Return the opaque grey, as ImageData holds it, for every pixel value. */
export function toneTable(bits, level, width, inverted) {
  const table = new Uint32Array(2 ** bits);
  for (let value = 0; value < table.length; value++) {
    const grey = Math.round(255 * Math.min(1, Math.max(0, (value - level) / width + 0.5)));
    table[value] = 0xff000000 | (0x010101 * (inverted ? 255 - grey : grey));
  }
  return table;
}

export function crop({ pixels, width }, left, top, columns, rows, tones) {
  const image = new ImageData(columns, rows);
  const out = new Uint32Array(image.data.buffer);
  for (let y = 0, to = 0; y < rows; y++) {
    for (let from = (top + y) * width + left, end = from + columns; from < end; from++) out[to++] = tones[pixels[from]];
  }
  return image;
}
