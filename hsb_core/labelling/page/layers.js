/** Pictures of labels, of a prediction and of doubt, each a canvas of the sheet's size. */

import { contextOf } from "./dom.js";
import { UNLABELLED } from "./sheet.js";

/** @import {Box, Sheet} from "./sheet.js" */

export class Layer {
  canvas = document.createElement("canvas");

  /**
   * @param {number} width
   * @param {number} height
   */
  constructor(width = 1, height = 1) {
    Object.assign(this.canvas, { width, height });
    this.context = contextOf(this.canvas);
    this.data = this.context.createImageData(width, height);
    /** Each holds red in its lowest byte, and opacity in its highest. */
    this.pixels = new Uint32Array(this.data.data.buffer);
  }

  /** @param {Box} [box] The part of `pixels` that has changed. */
  flush(box = { left: 0, top: 0, right: this.data.width, bottom: this.data.height }) {
    const { left, top, right, bottom } = box;
    this.context.putImageData(this.data, 0, 0, left, top, right - left, bottom - top);
  }
}

/** @param {string} colour As #rrggbb. */
export const bytesOf = (colour) =>
  [1, 3, 5].map((at) => Number.parseInt(colour.slice(at, at + 2), 16));

/**
 * @param {number[]} bytes
 * @param {number} opacity From 0 to 255.
 */
export const packed = ([red, green, blue], opacity) =>
  (red | (green << 8) | (blue << 16) | (opacity << 24)) >>> 0;

/**
 * A pixel for each label. Those before `first`, and unlabelled ones, are clear.
 * @param {string[]} colours
 * @param {number} opacity
 * @param {number} first
 */
function tableOf(colours, opacity, first = 0) {
  const table = new Uint32Array(UNLABELLED + 1);
  table.set(colours.map((colour) => packed(bytesOf(colour), opacity)));
  return table.fill(0, 0, first);
}

/**
 * Tint areas, and give each a border where its label or its object ends.
 * @param {Layer} layer
 * @param {{labels: Uint8Array, objects: Uint16Array}} areas
 * @param {{inside: Uint32Array, border: Uint32Array, objectBorder: Uint32Array}} tables
 * @param {Box} box
 */
function drawAreas(layer, { labels, objects }, { inside, border, objectBorder }, box) {
  const { pixels } = layer;
  const { width, height } = layer.data;
  for (let y = box.top; y < box.bottom; y++) {
    const up = y > 0 ? width : 0;
    const down = y < height - 1 ? width : 0;
    for (let x = box.left, at = y * width + x; x < box.right; x++, at++) {
      const label = labels[at];
      const object = objects[at];
      const left = x > 0 ? at - 1 : at;
      const right = x < width - 1 ? at + 1 : at;
      const isInside =
        label === labels[left] &&
        label === labels[right] &&
        label === labels[at - up] &&
        label === labels[at + down];
      const endsObject =
        object > 0 &&
        (object !== objects[left] ||
          object !== objects[right] ||
          object !== objects[at - up] ||
          object !== objects[at + down]);
      pixels[at] = (endsObject ? objectBorder : isInside ? inside : border)[label];
    }
  }
  layer.flush(box);
}

/**
 * @param {Layer} layer
 * @param {Sheet} sheet
 * @param {string[]} colours
 * @param {number} first The first class that is not a background, which is drawn fainter.
 * @param {Box} changed
 */
export function drawLabels(layer, sheet, colours, first, changed) {
  const inside = tableOf(colours, 165);
  inside.set(tableOf(colours, 70).subarray(0, first));
  const objectBorder = tableOf(
    colours.map(() => "#ffffff"),
    255,
  );
  const box = {
    left: Math.max(changed.left - 1, 0),
    top: Math.max(changed.top - 1, 0),
    right: Math.min(changed.right + 1, sheet.width),
    bottom: Math.min(changed.bottom + 1, sheet.height),
  };
  drawAreas(layer, sheet, { inside, border: tableOf(colours, 255), objectBorder }, box);
}

/**
 * @param {Layer} layer
 * @param {{labels: Uint8Array, objects: Uint16Array}} areas
 * @param {string[]} colours
 * @param {number} first
 * @param {boolean} isFilled
 */
export function drawPrediction(layer, areas, colours, first, isFilled) {
  const tables = {
    inside: tableOf(colours, isFilled ? 110 : 0, first),
    border: tableOf(colours, 255, first),
    objectBorder: tableOf(
      colours.map(() => "#ffffff"),
      255,
      first,
    ),
  };
  const { width, height } = layer.data;
  drawAreas(layer, areas, tables, { left: 0, top: 0, right: width, bottom: height });
}

/**
 * @param {Layer} layer
 * @param {Uint8Array} doubt
 */
export function drawDoubt(layer, doubt) {
  const shades = Uint32Array.from({ length: 256 }, (_, level) => packed([255, 64, 160], level));
  for (let at = 0; at < doubt.length; at++) layer.pixels[at] = shades[doubt[at]];
  layer.flush();
}
