/** The canvas on the screen: zooming, panning, and drawing the layers in it. */

import { contextOf, element, find } from "./dom.js";

/**
 * @typedef {{x: number, y: number}} Point In the sheet's pixels.
 * @typedef {{canvas: HTMLCanvasElement, opacity?: number}} Shown
 */

const MARGIN = 24;
const MAX_ZOOM = 64;

export class Viewport {
  canvas = find("#view", HTMLCanvasElement);
  zoom = 1;
  /** Where the sheet's corner lies on the canvas. */
  origin = { x: 0, y: 0 };
  size = { width: 1, height: 1 };
  /** @type {() => Shown[]} From the bottom up. */
  layers = () => [];
  /** @type {(context: CanvasRenderingContext2D) => void} Draws on top, in the sheet's pixels. */
  cursor = () => {};
  #isFitted = true;
  #isDue = false;

  constructor() {
    new ResizeObserver(() => {
      this.canvas.width = this.canvas.clientWidth * devicePixelRatio;
      this.canvas.height = this.canvas.clientHeight * devicePixelRatio;
      if (this.#isFitted) this.fit();
      this.#draw();
    }).observe(this.canvas);
  }

  /** @param {{width: number, height: number}} size A sheet of the same size keeps the view. */
  show({ width, height }) {
    const isSame = width === this.size.width && height === this.size.height;
    this.size = { width, height };
    if (this.#isFitted || !isSame) this.fit();
    this.redraw();
  }

  get #fittingZoom() {
    const { clientWidth, clientHeight } = this.canvas;
    const room = [clientWidth, clientHeight].map((length) => Math.max(length - 2 * MARGIN, 1));
    return Math.min(room[0] / this.size.width, room[1] / this.size.height, MAX_ZOOM);
  }

  fit() {
    this.zoom = this.#fittingZoom;
    this.origin = {
      x: (this.canvas.clientWidth - this.zoom * this.size.width) / 2,
      y: (this.canvas.clientHeight - this.zoom * this.size.height) / 2,
    };
    this.#isFitted = true;
    this.redraw();
  }

  /**
   * @param {number} factor
   * @param {Point} [about] It stays where it is; by default the middle of the view does.
   */
  zoomBy(factor, about = undefined) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    const { x, y } =
      about ?? this.pointOf({ clientX: left + width / 2, clientY: top + height / 2 });
    const zoom = Math.min(Math.max(this.zoom * factor, this.#fittingZoom / 4), MAX_ZOOM);
    this.panBy(x * (this.zoom - zoom), y * (this.zoom - zoom));
    this.zoom = zoom;
  }

  /**
   * @param {number} across
   * @param {number} down
   */
  panBy(across, down) {
    this.origin = { x: this.origin.x + across, y: this.origin.y + down };
    this.#isFitted = false;
    this.redraw();
  }

  /**
   * @param {{clientX: number, clientY: number}} event
   * @returns {Point}
   */
  pointOf({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const { zoom, origin } = this;
    return { x: (clientX - left - origin.x) / zoom, y: (clientY - top - origin.y) / zoom };
  }

  /** At the next frame, however often it is asked for. */
  redraw() {
    if (this.#isDue) return;
    this.#isDue = true;
    requestAnimationFrame(() => this.#draw());
  }

  #draw() {
    this.#isDue = false;
    const context = contextOf(this.canvas);
    context.reset();
    context.scale(devicePixelRatio, devicePixelRatio);
    context.transform(this.zoom, 0, 0, this.zoom, this.origin.x, this.origin.y);
    context.imageSmoothingEnabled = this.zoom < 2;
    for (const { canvas, opacity = 1 } of this.layers()) {
      context.globalAlpha = opacity;
      context.drawImage(canvas, 0, 0, this.size.width, this.size.height);
    }
    context.globalAlpha = 1;
    this.cursor(context);
    element("zoom").textContent = this.layers().length ? `${Math.round(100 * this.zoom)}%` : "Fit";
    this.canvas.dataset.view = [this.zoom, this.origin.x, this.origin.y].join(" ");
  }
}
