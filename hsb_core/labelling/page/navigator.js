/** Moving within one file: through a stack's planes and frames, and over a large image's tiles. */

import { askPixels } from "./api.js";
import { contextOf, element, find, input } from "./dom.js";
import { Layer, packed } from "./layers.js";

/**
 * @import {Place} from "./api.js"
 * @import {Sheet} from "./sheet.js"
 */

const AXES = /** @type {const} */ ([
  ["plane", "planes"],
  ["frame", "frames"],
]);

export class Navigator {
  /** @type {(place: Place) => void} */
  onChoose = () => {};
  #map = find("#overview", HTMLCanvasElement);
  /** @type {Sheet?} */
  #sheet = null;
  /** @type {Place[]} */
  #painted = [];
  /** @type {{key: string, layer: Layer?}} */
  #overview = { key: "", layer: null };

  constructor() {
    for (const [axis] of AXES) {
      input(axis).addEventListener("input", () => {
        const [plane, frame] = AXES.map(([each]) => input(each).valueAsNumber);
        if (this.#sheet) this.onChoose({ ...this.#sheet.place, plane, frame });
      });
    }
    this.#map.addEventListener("click", ({ offsetX, offsetY }) => {
      const { width = 0, height = 0 } = this.#sheet?.facts.whole ?? {};
      this.#goTo(
        (offsetY * height) / this.#map.clientHeight,
        (offsetX * width) / this.#map.clientWidth,
      );
    });
  }

  /** @param {Sheet?} sheet */
  use(sheet) {
    this.#sheet = sheet;
    const whole = sheet?.facts.whole;
    element("stack").hidden = !whole || whole.planes * whole.frames === 1;
    this.#map.hidden = !whole?.tile;
    if (!sheet || !whole) return;
    for (const [axis, length] of AXES) {
      element(`${axis}-control`).hidden = whole[length] === 1;
      Object.assign(input(axis), { max: whole[length] - 1, value: sheet.place[axis] });
      element(`${axis}-value`).textContent = `${sheet.place[axis] + 1} of ${whole[length]}`;
    }
    if (whole.tile) this.#loadOverview(sheet.place);
    this.update(this.#painted);
  }

  /**
   * @param {number} down In tiles.
   * @param {number} across
   */
  move(down, across) {
    const [place, tile] = [this.#sheet?.place, this.#sheet?.facts.whole.tile];
    if (place && tile) this.#goTo(place.y + down * tile, place.x + across * tile);
  }

  /**
   * @param {number} y
   * @param {number} x
   */
  #goTo(y, x) {
    const sheet = this.#sheet;
    if (sheet && y >= 0 && x >= 0 && y < sheet.facts.whole.height && x < sheet.facts.whole.width) {
      this.onChoose({ ...sheet.place, y: Math.floor(y), x: Math.floor(x) });
    }
  }

  /** @param {Place[]} painted Labelled planes get a tick, and labelled tiles a tint. */
  update(painted) {
    this.#painted = painted;
    if (!this.#sheet) return;
    const { place, facts } = this.#sheet;
    const own = painted.filter(
      ({ image, frame }) => image === place.image && frame === place.frame,
    );
    element("painted-planes").replaceChildren(
      ...own.map(({ plane }) => new Option("", `${plane}`)),
    );

    const [picture, { tile, width, height }] = [this.#overview.layer?.canvas, facts.whole];
    if (!picture || !tile) return;
    Object.assign(this.#map, { width: picture.width, height: picture.height });
    const context = contextOf(this.#map);
    context.drawImage(picture, 0, 0);
    context.scale(picture.width / width, picture.height / height);
    context.fillStyle = "#4cc38a88";
    for (const { plane, x, y } of own)
      if (plane === place.plane) context.fillRect(x, y, tile, tile);
    context.strokeStyle = "#ffc247";
    context.lineWidth = (3 * width) / picture.width;
    context.strokeRect(place.x, place.y, facts.width, facts.height);
  }

  /** @param {Place} place */
  async #loadOverview({ image, frame, plane }) {
    const key = `${image} ${frame} ${plane}`;
    if (key === this.#overview.key) return;
    const overview = { key, layer: new Layer(256, 256) };
    this.#overview = overview;
    // Without its picture, the map still shows the tiles.
    const found = await askPixels("overview", { image, frame, plane }).catch(() => null);
    if (!found) return;
    overview.layer = new Layer(found.facts.width, found.facts.height);
    overview.layer.pixels.set(
      Uint32Array.from(new Uint8Array(found.bytes), (v) => packed([v, v, v], 255)),
    );
    overview.layer.flush();
    this.update(this.#painted);
  }
}
