/** The prediction that follows the strokes, and the count of its objects. */

import { askPixels, Disconnected, messageOf } from "./api.js";
import { button, chosen, element, input, make } from "./dom.js";
import { drawDoubt, drawPrediction, Layer } from "./layers.js";
import { UNLABELLED } from "./sheet.js";

/**
 * @import {Classes} from "./classes.js"
 * @import {Sheet} from "./sheet.js"
 * @import {Shown} from "./viewport.js"
 */

export class Prediction {
  onChange = () => {};
  /** Whether the server has answered for this sheet, with or without a model. */
  isAnswered = false;
  /** Why the sheet has no prediction. */
  problem = "";
  /** @type {Uint8Array?} */
  labels = null;
  /** @type {Uint8Array?} */
  #doubt = null;
  /** Each pixel's marked object, as the marks divide the prediction. */
  #objects = new Uint16Array();
  #layer = new Layer();
  /** @type {Sheet?} */
  #sheet = null;
  #isStale = false;
  /** @type {Promise<void>?} */
  #updating = null;

  /** @param {Classes} classes */
  constructor(classes) {
    this.classes = classes;
    element("styles").addEventListener("input", () => {
      if (chosen("style") === "doubt" && !this.#doubt) this.refresh();
      this.draw();
    });
    input("strength").addEventListener("input", () => this.onChange());
  }

  /** @returns {Shown[]} */
  get shown() {
    const opacity = input("strength").valueAsNumber / 100;
    return this.labels && chosen("style") !== "off" ? [{ ...this.#layer, opacity }] : [];
  }

  /** @param {Sheet?} sheet */
  use(sheet) {
    this.#sheet = sheet;
    this.labels = this.#doubt = null;
    this.isAnswered = false;
    this.problem = "";
    this.#layer = new Layer(sheet?.width, sheet?.height);
    this.#objects = new Uint16Array(sheet?.labels.length ?? 0);
    element("count").replaceChildren();
    this.draw();
    this.refresh();
  }

  /** One request runs at a time. Strokes that come meanwhile are all answered by the next. */
  refresh() {
    this.#isStale = true;
    this.#updating ??= this.#update().finally(() => {
      this.#updating = null;
    });
    return this.#updating;
  }

  async #update() {
    element("working").textContent = "updating…";
    while (this.#isStale && this.#sheet) {
      const sheet = this.#sheet;
      this.#isStale = false;
      try {
        await this.#fetch(sheet);
        if (!this.#isStale) await this.#count(sheet);
      } catch (problem) {
        if (sheet !== this.#sheet) continue;
        this.problem = problem instanceof Disconnected ? "" : messageOf(problem);
        this.labels = null;
        this.isAnswered = true;
        this.draw();
      }
    }
    element("working").textContent = "";
  }

  /** @param {Sheet} sheet */
  async #fetch(sheet) {
    const query = { ...sheet.place, doubt: chosen("style") === "doubt" };
    const [{ bytes }, count] = [await askPixels("prediction", query), sheet.labels.length];
    if (sheet !== this.#sheet) return;
    this.labels = bytes.byteLength ? new Uint8Array(bytes, 0, count) : null;
    this.#doubt = bytes.byteLength > count ? new Uint8Array(bytes, count) : null;
    this.isAnswered = true;
    this.problem = "";
    this.draw();
    requestAnimationFrame(() => performance.mark("prediction shown"));
  }

  /** @param {Sheet} sheet */
  async #count(sheet) {
    const { bytes, facts } = await askPixels("objects", sheet.place);
    if (sheet !== this.#sheet) return;
    const [marked, hadMarks] = [sheet.marked().size, this.#objects.some(Boolean)];
    this.#objects = new Uint16Array(bytes);
    const { list, firstObject } = this.classes;
    const lines = list.map(({ name }, at) =>
      make("span", make("b", `${facts.counts[at] ?? 0}`), ` ${name}`),
    );
    const found = lines.filter((_, at) => at === firstObject || facts.counts[at]);
    element("count").replaceChildren(...found, make("span", `in this view, with ${marked} marked`));
    if (marked || hadMarks) this.draw();
  }

  draw() {
    const [style, { colours, firstObject }] = [chosen("style"), this.classes];
    if (style === "doubt")
      drawDoubt(this.#layer, this.#doubt ?? new Uint8Array(this.#objects.length));
    else if (this.labels && style !== "off") {
      const areas = { labels: this.labels, objects: this.#objects };
      drawPrediction(this.#layer, areas, colours, firstObject, style === "overlay");
    }
    button("accept").disabled = !this.labels;
    this.onChange();
  }

  /**
   * Give the sheet's unlabelled pixels their predicted labels, as one stroke.
   * @param {Sheet} sheet
   * @param {() => void} finish
   */
  async accept(sheet, finish) {
    await this.#updating;
    const { labels } = this;
    if (!labels || sheet !== this.#sheet || sheet.isBeingPainted) return;
    sheet.begin();
    for (let at = 0; at < labels.length; at++) {
      if (sheet.labels[at] === UNLABELLED) sheet.labels[at] = labels[at];
      if (sheet.labels[at] === labels[at]) sheet.objects[at] ||= this.#objects[at];
    }
    sheet.onChange(sheet.box);
    finish();
  }
}
