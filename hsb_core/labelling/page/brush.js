/** Which pixels a stroke covers, and what it puts in them. */

/**
 * @import {Sheet} from "./sheet.js"
 * @import {Point} from "./viewport.js"
 *
 * @typedef {{label: number, object: number}} Ink
 */

/**
 * Paint one pixel. Going over a marked object with its own class leaves it marked.
 * @param {Sheet} sheet
 * @param {number} at
 * @param {Ink} ink
 */
export function paintPixel(sheet, at, { label, object }) {
  if (object || sheet.labels[at] !== label) sheet.objects[at] = object;
  sheet.labels[at] = label;
}

/**
 * Paint a straight line with round ends. It is never so thin as to have gaps.
 * @param {Sheet} sheet
 * @param {Point} from
 * @param {Point} to
 * @param {number} diameter
 * @param {Ink} ink
 */
export function paintLine(sheet, from, to, diameter, ink) {
  /** @param {Point} point */
  const centred = ({ x, y }) =>
    diameter < 2 ? { x: Math.floor(x) + 0.5, y: Math.floor(y) + 0.5 } : { x, y };
  const [start, end, radius] = [centred(from), centred(to), diameter / 2];
  const box = {
    left: Math.max(Math.floor(Math.min(start.x, end.x) - radius), 0),
    top: Math.max(Math.floor(Math.min(start.y, end.y) - radius), 0),
    right: Math.min(Math.ceil(Math.max(start.x, end.x) + radius), sheet.width),
    bottom: Math.min(Math.ceil(Math.max(start.y, end.y) + radius), sheet.height),
  };
  if (box.left >= box.right || box.top >= box.bottom) return;
  const [across, down] = [end.x - start.x, end.y - start.y];
  const length = across ** 2 + down ** 2 || 1;
  for (let row = box.top; row < box.bottom; row++) {
    for (let column = box.left; column < box.right; column++) {
      const x = column + 0.5 - start.x;
      const y = row + 0.5 - start.y;
      const along = Math.min(Math.max((x * across + y * down) / length, 0), 1);
      if ((x - along * across) ** 2 + (y - along * down) ** 2 <= radius ** 2) {
        paintPixel(sheet, row * sheet.width + column, ink);
      }
    }
  }
  sheet.onChange(box);
}
