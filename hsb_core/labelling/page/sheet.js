/** The plane or tile that is being painted: its labels, and the changes that are made to them. */

import { ask, askPixels } from "./api.js";

/**
 * @import {Place} from "./api.js"
 *
 * @typedef {{left: number, top: number, right: number, bottom: number}} Box Ends are exclusive.
 * @typedef {Uint32Array<ArrayBuffer>} Runs For each: its flat start, length, label and object.
 * @typedef {{before: Runs, after: Runs}} Edit
 *
 * @typedef {object} SheetFacts
 * @property {Place} place
 * @property {number} width
 * @property {number} height
 * @property {number} channels
 * @property {boolean} isBytes
 * @property {{frames: number, planes: number, height: number, width: number, tile: number?}} whole
 */

export const UNLABELLED = 255;
const MAX_OBJECTS = 65535;

export class Sheet {
  /** The last save that these labels include. */
  revision = 0;
  /** @type {(box: Box) => void} */
  onChange = () => {};
  /** @type {{labels: Uint8Array, objects: Uint16Array} | null} As they were before the stroke. */
  #before = null;

  /** @param {SheetFacts} facts */
  constructor(facts) {
    this.facts = facts;
    this.place = facts.place;
    this.width = facts.width;
    this.height = facts.height;
    this.labels = new Uint8Array(this.width * this.height);
    this.objects = new Uint16Array(this.labels.length);
    /** @type {Box} */
    this.box = { left: 0, top: 0, right: this.width, bottom: this.height };
  }

  /** @param {Place} place */
  static async at(place) {
    return new Sheet(await ask("sheet", place));
  }

  get isBeingPainted() {
    return this.#before !== null;
  }

  /** Fetch the saved labels. They replace these when the function that it gives is called. */
  async fetchSaved() {
    const { bytes, facts } = await askPixels("labels", this.place);
    return () => {
      this.objects.set(new Uint16Array(bytes, 0, this.labels.length));
      this.labels.set(new Uint8Array(bytes, 2 * this.labels.length));
      this.revision = facts.revision;
      this.onChange(this.box);
    };
  }

  /** Start a stroke: until `finish`, `labels` and `objects` may be written to. */
  begin() {
    this.#before = { labels: this.labels.slice(), objects: this.objects.slice() };
  }

  /** @returns {Edit | null} What the stroke changed, if anything. */
  finish() {
    const old = this.#before;
    this.#before = null;
    if (!old) return null;
    /** @type {number[][]} */
    const [before, after] = [[], []];
    for (let at = 0; at < this.labels.length; at++) {
      if (old.labels[at] === this.labels[at] && old.objects[at] === this.objects[at]) continue;
      extend(before, at, old.labels[at], old.objects[at]);
      extend(after, at, this.labels[at], this.objects[at]);
    }
    return after.length
      ? { before: Uint32Array.from(before), after: Uint32Array.from(after) }
      : null;
  }

  /**
   * @param {Runs} runs
   * @param {Runs} [expected] Change only the pixels that still hold these, as another tab's don't.
   */
  apply(runs, expected) {
    const isBarred = new Uint8Array(expected ? this.labels.length : 0);
    forEachPixel(expected ?? new Uint32Array(), (at, label, object) => {
      isBarred[at] = +(this.labels[at] !== label || this.objects[at] !== object);
    });
    forEachPixel(runs, (at, label, object) => {
      if (isBarred[at]) return;
      this.labels[at] = label;
      this.objects[at] = object;
    });
    this.onChange(this.box);
  }

  /** The numbers of the marked objects. */
  marked() {
    const numbers = new Set();
    for (let at = 0; at < this.objects.length; at++) {
      if (this.objects[at] && this.objects[at] !== this.objects[at - 1])
        numbers.add(this.objects[at]);
    }
    return numbers;
  }

  /** A number that no object has. It is random, so that two tabs do not choose the same. */
  newObject() {
    const used = this.marked();
    let number = 1 + Math.floor(Math.random() * MAX_OBJECTS);
    while (used.has(number) && used.size < MAX_OBJECTS) number = (number % MAX_OBJECTS) + 1;
    return number;
  }
}

/**
 * @param {number[]} runs
 * @param {number} at
 * @param {number} label
 * @param {number} object
 */
function extend(runs, at, label, object) {
  const last = runs.length - 4;
  const continues = last >= 0 && runs[last] + runs[last + 1] === at;
  if (continues && runs[last + 2] === label && runs[last + 3] === object) runs[last + 1]++;
  else runs.push(at, 1, label, object);
}

/**
 * @param {Runs} runs
 * @param {(at: number, label: number, object: number) => void} visit
 */
function forEachPixel(runs, visit) {
  for (let run = 0; run < runs.length; run += 4) {
    const [start, length, label, object] = runs.subarray(run, run + 4);
    for (let at = start; at < start + length; at++) visit(at, label, object);
  }
}
