// Draws the heat map and lung outline. Their coordinates are fractions of the image's width and height.

const OUTLINE = "#5fd4e6";

export async function loadOverlay(url) {
  const { heat_map: grid, heat_box: box, outline } = await (await fetch(url)).json();
  return { heat: grid.length ? paint(grid) : null, box, outline };
}

/** Return the heat map as an image: transparent where there is no evidence, then red through to yellow as it grows. */
function paint(grid) {
  const canvas = new OffscreenCanvas(grid[0].length, grid.length);
  const colours = grid.flat().flatMap((heat) => [255, 40 + 190 * heat ** 2, 30, 255 * heat]);
  canvas.getContext("2d").putImageData(new ImageData(Uint8ClampedArray.from(colours), canvas.width), 0, 0);
  return canvas;
}

/** Draw the overlay. `film` is the rectangle that the whole image occupies on the canvas. */
export function drawOverlay(context, { heat, box, outline }, film, opacity, outlined) {
  const at = (x, y) => [film.left + x * film.width, film.top + y * film.height];
  context.save();
  if (heat) {
    const [left, top, right, bottom] = box;
    context.globalAlpha = opacity;
    context.drawImage(heat, ...at(left, top), (right - left) * film.width, (bottom - top) * film.height);
  }
  Object.assign(context, { globalAlpha: 0.8, strokeStyle: OUTLINE, lineWidth: 1.25 * devicePixelRatio, lineJoin: "round" });
  for (const lung of outlined ? outline : []) {
    context.beginPath();
    for (const [x, y] of lung) context.lineTo(...at(x, y));
    context.closePath();
    context.stroke();
  }
  context.restore();
}
