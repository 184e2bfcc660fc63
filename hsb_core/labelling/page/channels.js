/** Turns an image's channels into a picture, with a colour and a contrast for each. */

import { askPixels } from "./api.js";
import { button, element, find, newRow } from "./dom.js";
import { bytesOf, Layer } from "./layers.js";

/**
 * @import {Sheet} from "./sheet.js"
 *
 * @typedef {{values: Uint8Array | Uint16Array, low: number, high: number}} Channel
 *   The stored `values` are spread from `low` to `high`.
 * @typedef {{isShown: boolean, colour: string, window: number[] | null}} Setting
 *   The window is the values shown as black and as full; with none, it is chosen for each image.
 */

const RGB = ["#ff0000", "#00ff00", "#0000ff"];
const STAINS = ["#00ff00", "#ff00ff", "#00c8ff", "#ffff00", "#ff5000", "#ffffff"];

export class Channels {
  layer = new Layer();
  onChange = () => {};
  /** @type {(problem: unknown) => void} */
  onProblem = () => {};
  /** @type {Sheet?} */
  #sheet = null;
  /** @type {Channel[]} Only those that have been shown. */
  #loaded = [];
  /** @type {Map<string, Setting[]>} They carry over between images of one kind. */
  #settings = new Map();
  #isDue = false;

  constructor() {
    button("auto").addEventListener("click", () => this.#setWindows(() => null));
    button("full").addEventListener("click", () =>
      this.#setWindows(({ low, high }) => [low, high]),
    );
  }

  /**
   * Fetch a sheet's pixels. They are shown when the function that it gives is called.
   * @param {Sheet} sheet
   */
  async fetch(sheet) {
    /** @type {Channel[]} */
    const loaded = [];
    const wanted = this.#settingsFor(sheet).map(async ({ isShown }, at) => {
      if (isShown) loaded[at] = await fetchChannel(sheet, at);
    });
    await Promise.all(wanted);
    return () => {
      this.#sheet = sheet;
      this.#loaded = loaded;
      this.layer = new Layer(sheet.width, sheet.height);
      this.#showControls();
      this.#compose();
    };
  }

  /** @param {Sheet} sheet */
  #settingsFor({ facts: { channels, isBytes } }) {
    const isPhoto = channels === 3 && isBytes;
    const colours = channels === 1 ? ["#ffffff"] : channels === 3 ? RGB : STAINS;
    const settings =
      this.#settings.get(`${channels} ${isBytes}`) ??
      Array.from({ length: channels }, (_, at) => ({
        isShown: at < 3,
        colour: colours[at % colours.length],
        window: isPhoto ? [0, 255] : null,
      }));
    this.#settings.set(`${channels} ${isBytes}`, settings);
    return settings;
  }

  /** @param {(channel: Channel) => number[] | null} windowOf */
  #setWindows(windowOf) {
    if (!this.#sheet) return;
    const settings = this.#settingsFor(this.#sheet);
    this.#loaded.forEach((channel, at) => {
      settings[at].window = windowOf(channel);
    });
    this.#showControls();
    this.#compose();
  }

  #showControls() {
    const sheet = this.#sheet;
    const rows = sheet
      ? this.#settingsFor(sheet).map((each, at) => this.#row(sheet, each, at))
      : [];
    element("channels").replaceChildren(...rows);
  }

  /**
   * @param {Sheet} sheet
   * @param {Setting} setting
   * @param {number} at
   */
  #row(sheet, setting, at) {
    const row = newRow("channel-row");
    const [box, picker, ...sliders] = ["[type=checkbox]", "[type=color]", ".low", ".high"].map(
      (selector) => find(selector, HTMLInputElement, row),
    );
    const { channels, isBytes } = sheet.facts;
    const names =
      channels === 1 ? ["Grey"] : channels === 3 && isBytes ? ["Red", "Green", "Blue"] : [];
    find("span", HTMLElement, row).textContent = names[at] ?? `Channel ${at + 1}`;
    box.checked = setting.isShown;
    picker.value = setting.colour;
    box.addEventListener("change", () => {
      setting.isShown = box.checked;
      this.fetch(sheet).then((show) => sheet === this.#sheet && show(), this.onProblem);
    });
    picker.addEventListener("input", () => {
      setting.colour = picker.value;
      this.#composeSoon();
    });
    const channel = this.#loaded[at];
    if (!channel) return row;

    const span = channel.high - channel.low || 1;
    /** @param {number[]} window */
    const describe = (window) => {
      const texts = window.map((value) => (span > 100 ? Math.round(value) : +value.toPrecision(3)));
      find("output", HTMLElement, row).textContent = texts.join(" to ");
    };
    const window = setting.window ?? usualWindow(channel);
    describe(window);
    for (const [side, slider] of sliders.entries()) {
      slider.valueAsNumber = (window[side] - channel.low) / span;
      slider.addEventListener("input", () => {
        setting.window = sliders.map((each) => channel.low + span * each.valueAsNumber);
        describe(setting.window);
        this.#composeSoon();
      });
    }
    return row;
  }

  #composeSoon() {
    if (!this.#isDue) requestAnimationFrame(() => this.#compose());
    this.#isDue = true;
  }

  #compose() {
    this.#isDue = false;
    if (!this.#sheet) return;
    this.layer.pixels.fill(0xff000000);
    for (const [at, { isShown, colour, window }] of this.#settingsFor(this.#sheet).entries()) {
      const channel = this.#loaded[at];
      if (isShown && channel)
        add(this.layer.data.data, channel, colour, window ?? usualWindow(channel));
    }
    this.layer.flush();
    this.onChange();
  }
}

/**
 * @param {Sheet} sheet
 * @param {number} channel
 * @returns {Promise<Channel>}
 */
async function fetchChannel(sheet, channel) {
  const { bytes, facts } = await askPixels("channel", { ...sheet.place, channel });
  return { values: sheet.facts.isBytes ? new Uint8Array(bytes) : new Uint16Array(bytes), ...facts };
}

/** @param {Channel} channel */
const stepOf = ({ values, low, high }) => (high - low) / (256 ** values.BYTES_PER_ELEMENT - 1);

/** @param {Channel} channel All but its few darkest and brightest pixels. */
function usualWindow(channel) {
  const { values, low } = channel;
  const count = Math.min(values.length, 50_000);
  const sample = Uint16Array.from(
    { length: count },
    (_, at) => values[Math.floor((at * values.length) / count)],
  ).sort();
  return [0.002, 0.999].map((share) => low + stepOf(channel) * sample[Math.floor(share * count)]);
}

/**
 * @param {Uint8ClampedArray} picture
 * @param {Channel} channel
 * @param {string} colour
 * @param {number[]} window
 */
function add(picture, channel, colour, [black, full]) {
  const { values, low } = channel;
  const step = stepOf(channel);
  for (const [offset, strength] of bytesOf(colour).entries()) {
    if (!strength) continue;
    const table = Uint8ClampedArray.from(
      { length: 256 ** values.BYTES_PER_ELEMENT },
      (_, value) => strength * Math.min((low + step * value - black) / (full - black || 1), 1),
    );
    for (let at = 0; at < values.length; at++) picture[4 * at + offset] += table[values[at]];
  }
}
