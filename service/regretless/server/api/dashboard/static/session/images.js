// Weights whose number is a square, drawn as pictures.

import { h, themeColour } from "../lib/dom.js";
import { number } from "../lib/format.js";

const MOST_IMAGES = 30;
const SMALLEST_SIDE = 4;

export function isSquare(weights) {
  const side = Math.sqrt(weights.length);
  return Number.isInteger(side) && side >= SMALLEST_SIDE;
}

export function images(vectors, labels) {
  const shown = vectors.slice(0, MOST_IMAGES);
  const largest = brightest(shown.flat());
  const figures = shown.map((weights, i) =>
    h("figure", {}, image(weights, largest), labels && h("figcaption", {}, String(labels[i]))),
  );
  const rest = `The first ${MOST_IMAGES} of ${number(vectors.length)} classes. Bars show any.`;
  return [
    h("div.images", {}, figures),
    h("div.scale", {}, number(-largest), h("i"), number(largest)),
    vectors.length > shown.length && h("small", {}, rest),
  ];
}

/** The size that gets the full colour. A few rarely lit pixels have huge weights, and must not. */
function brightest(weights) {
  const sizes = Float64Array.from(weights.filter(Boolean), Math.abs).sort();
  return sizes[Math.floor(0.9 * sizes.length)] ?? 0;
}

function image(weights, largest) {
  const side = Math.sqrt(weights.length);
  const label = `Weights, ${side} by ${side}`;
  const canvas = h("canvas", { width: side, height: side, role: "img", "aria-label": label });
  const channels = (name) =>
    themeColour(name)
      .match(/\w\w/g)
      .map((pair) => parseInt(pair, 16));
  const [positive, negative] = [channels("accent"), channels("negative")];
  const pixels = new ImageData(side, side);
  weights.forEach((weight, i) => {
    pixels.data.set(weight < 0 ? negative : positive, 4 * i);
    pixels.data[4 * i + 3] = (255 * Math.abs(weight)) / (largest || 1);
  });
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas;
}
