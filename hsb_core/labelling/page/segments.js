/** The hierarchy of a sheet's segments: previewing the one under the pointer, and filling it. */

import { askPixels } from "./api.js";
import { paintPixel } from "./brush.js";
import { bytesOf, Layer, packed } from "./layers.js";

/**
 * @import {Ink} from "./brush.js"
 * @import {Box, Sheet} from "./sheet.js"
 * @import {Point} from "./viewport.js"
 */

export class Segments {
  /** What the preview shows, so that it is drawn only when that changes. */
  #previewed = "";

  /**
   * @param {Sheet} sheet
   * @param {ArrayBuffer} bytes A map for each level, finest first.
   * @param {{width: number, height: number}} size The maps of a large photo are smaller than it.
   */
  constructor(sheet, bytes, { width, height }) {
    this.sheet = sheet;
    this.width = width;
    this.height = height;
    this.levels = Array.from(
      { length: bytes.byteLength / (4 * width * height) },
      (_, level) => new Int32Array(bytes, 4 * level * width * height, width * height),
    );
    this.preview = new Layer(width, height);
  }

  /** @param {Sheet} sheet */
  static async of(sheet) {
    const { bytes, facts } = await askPixels("segments", sheet.place);
    return new Segments(sheet, bytes, facts);
  }

  /**
   * The segment at a point; -1 outside the sheet.
   * @param {Point} point
   * @param {number} level
   */
  #at({ x, y }, level) {
    const { width, height } = this.sheet;
    if (x < 0 || y < 0 || x >= width || y >= height) return -1;
    const row = Math.floor((y * this.height) / height);
    return this.levels[level][row * this.width + Math.floor((x * this.width) / width)];
  }

  /**
   * @param {Point} point
   * @param {number} level
   * @param {string} colour
   */
  highlight(point, level, colour) {
    const segment = this.#at(point, level);
    if (this.#previewed === `${segment} ${level} ${colour}`) return;
    this.#previewed = `${segment} ${level} ${colour}`;
    const [map, { pixels }, { width }] = [this.levels[level], this.preview, this];
    const [inside, border] = [packed(bytesOf(colour), 130), packed([255, 255, 255], 255)];
    pixels.fill(0);
    for (let at = map.indexOf(segment); at >= 0; at = map.indexOf(segment, at + 1)) {
      const neighbours = [map[at - 1], map[at + 1], map[at - width], map[at + width]];
      pixels[at] = neighbours.every((other) => other === segment) ? inside : border;
    }
    this.preview.flush();
  }

  /**
   * @param {Point} point
   * @param {number} level
   * @param {Ink} ink
   */
  fill(point, level, ink) {
    const [segment, map, { sheet }] = [this.#at(point, level), this.levels[level], this];
    if (segment < 0) return;
    const [down, across] = [sheet.height / this.height, sheet.width / this.width];
    const rows = [map.indexOf(segment), map.lastIndexOf(segment)].map((at) =>
      Math.floor(at / this.width),
    );
    /** @type {Box} */
    const box = {
      ...sheet.box,
      top: Math.floor(rows[0] * down),
      bottom: Math.min(Math.ceil((rows[1] + 1) * down), sheet.height),
    };
    for (let y = box.top; y < box.bottom; y++) {
      const start = Math.floor((y + 0.5) / down) * this.width;
      for (let x = 0; x < sheet.width; x++) {
        const isInside = map[start + Math.floor((x + 0.5) / across)] === segment;
        if (isInside) paintPixel(sheet, y * sheet.width + x, ink);
      }
    }
    sheet.onChange(box);
  }
}
