/** What the mouse, a pen and fingers do on the image. */

import { paintLine } from "./brush.js";
import { chosen, element, input, nudge } from "./dom.js";
import { Segments } from "./segments.js";
import { UNLABELLED } from "./sheet.js";

/**
 * @import {Ink} from "./brush.js"
 * @import {Classes} from "./classes.js"
 * @import {Sheet} from "./sheet.js"
 * @import {Point, Shown, Viewport} from "./viewport.js"
 */

const [MIDDLE_BUTTON, RIGHT_BUTTON, PEN_ERASER] = [1, 2, 5];
const WHEEL_STEP = 60;

export class Tools {
  /** @type {(sheet: Sheet) => void} */
  onStroke = () => {};
  isSpaceDown = false;
  /** @type {Sheet?} */
  #sheet = null;
  /** @type {Segments?} */
  #segments = null;
  /** @type {Point?} */
  #pointer = null;
  /** @type {{pointer: number, last: Point, ink: Ink, fills: boolean}?} */
  #stroke = null;
  /** @type {Map<number, {clientX: number, clientY: number}>} The pointers that move the view. */
  #dragging = new Map();
  #lastObject = 0;
  #wheel = 0;

  /**
   * @param {Viewport} viewport
   * @param {Classes} classes
   */
  constructor(viewport, classes) {
    this.viewport = viewport;
    this.classes = classes;
    const { canvas } = viewport;
    canvas.addEventListener("pointerdown", (event) => this.#press(event));
    canvas.addEventListener("pointermove", (event) => this.#move(event));
    for (const name of /** @type {const} */ (["pointerup", "pointercancel"])) {
      canvas.addEventListener(name, (event) => this.#release(event.pointerId));
    }
    canvas.addEventListener("pointerleave", () => this.#hover(null));
    canvas.addEventListener("wheel", (event) => this.#turn(event), { passive: false });
    canvas.addEventListener("contextmenu", (event) => event.preventDefault());
    for (const id of ["tools", "size", "level", "classes"]) {
      element(id).addEventListener("input", () => this.#showSettings());
    }
    viewport.cursor = (context) => this.#drawCursor(context);
    this.#showSettings();
  }

  /** @param {Sheet?} sheet */
  use(sheet) {
    if (this.#stroke) this.#release(this.#stroke.pointer);
    this.#sheet = sheet;
    this.#segments = null;
    this.#lastObject = 0;
    this.#showSettings();
  }

  /** @returns {Shown[]} */
  get preview() {
    const isShown = this.#pointer && chosen("tool") === "segment";
    return isShown && this.#segments ? [this.#segments.preview] : [];
  }

  /** @param {number} steps Larger or smaller: the brush, or the segment. */
  resize(steps) {
    const size = input("size");
    if (chosen("tool") === "segment") nudge(input("level"), steps);
    else nudge(size, steps * Math.ceil(size.valueAsNumber / 6));
  }

  #showSettings() {
    const [tool, level] = [chosen("tool"), input("level")];
    this.viewport.canvas.dataset.tool = tool;
    element("size-control").hidden = tool === "segment" || tool === "pan";
    element("level-control").hidden = tool !== "segment";
    element("size-value").textContent = input("size").value;
    const levels = this.#segments?.levels.length;
    element("level-value").textContent = levels ? `${level.valueAsNumber + 1} of ${levels}` : "…";
    if (tool === "segment" && !this.#segments && this.#sheet) this.#loadSegments(this.#sheet);
    this.#hover(this.#pointer);
  }

  /** @param {Sheet} sheet Should this fail, so does the prediction, which says why. */
  async #loadSegments(sheet) {
    const segments = await Segments.of(sheet).catch(() => null);
    if (!segments || sheet !== this.#sheet) return;
    this.#segments = segments;
    input("level").max = `${segments.levels.length - 1}`;
    this.#showSettings();
  }

  /** @param {Point?} point */
  #hover(point) {
    this.#pointer = point;
    if (point && chosen("tool") === "segment") {
      this.#segments?.highlight(point, input("level").valueAsNumber, this.classes.colour);
    }
    this.viewport.redraw();
  }

  /** @param {PointerEvent} event */
  #press(event) {
    const [sheet, tool] = [this.#sheet, chosen("tool")];
    if (!sheet || this.#stroke) return; // A palm beside the pen does nothing.
    this.viewport.canvas.setPointerCapture(event.pointerId);
    const isTouch = event.pointerType === "touch";
    if (tool === "pan" || this.isSpaceDown || isTouch || event.button === MIDDLE_BUTTON) {
      this.#dragging.set(event.pointerId, event);
      return;
    }
    const erases = tool === "eraser" || [RIGHT_BUTTON, PEN_ERASER].includes(event.button);
    const ink = { label: erases ? UNLABELLED : this.classes.position, object: 0 };
    if (!erases && input("marking").checked && ink.label >= this.classes.firstObject) {
      if (!(event.shiftKey && this.#lastObject)) this.#lastObject = sheet.newObject();
      ink.object = this.#lastObject;
    }
    const last = this.viewport.pointOf(event);
    this.#stroke = { pointer: event.pointerId, last, ink, fills: tool === "segment" };
    this.#dragging.clear();
    sheet.begin();
    this.#extend(last);
  }

  /** @param {PointerEvent} event */
  #move(event) {
    if (this.#dragging.has(event.pointerId)) this.#drag(event);
    if (this.#stroke?.pointer === event.pointerId) {
      // A pen reports far more often than the screen is drawn.
      const between = this.#stroke.fills ? [] : (event.getCoalescedEvents?.() ?? []);
      for (const each of [...between, event]) this.#extend(this.viewport.pointOf(each));
    }
    this.#hover(this.viewport.pointOf(event));
  }

  /** @param {PointerEvent} event Two fingers also zoom. */
  #drag(event) {
    const before = this.#dragging.get(event.pointerId) ?? event;
    const other = [...this.#dragging].find(([id]) => id !== event.pointerId)?.[1];
    this.#dragging.set(event.pointerId, event);
    const share = other ? 0.5 : 1;
    const { viewport } = this;
    viewport.panBy(
      share * (event.clientX - before.clientX),
      share * (event.clientY - before.clientY),
    );
    if (!other) return;
    const [was, is] = [before, event].map(({ clientX, clientY }) =>
      Math.hypot(clientX - other.clientX, clientY - other.clientY),
    );
    const clientX = (event.clientX + other.clientX) / 2;
    const middle = viewport.pointOf({ clientX, clientY: (event.clientY + other.clientY) / 2 });
    viewport.zoomBy(is / (was || is) || 1, middle);
  }

  /** @param {Point} point */
  #extend(point) {
    const [stroke, sheet] = [this.#stroke, this.#sheet];
    if (!stroke || !sheet) return;
    if (stroke.fills) this.#segments?.fill(point, input("level").valueAsNumber, stroke.ink);
    else paintLine(sheet, stroke.last, point, input("size").valueAsNumber, stroke.ink);
    stroke.last = point;
  }

  /** @param {number} pointer */
  #release(pointer) {
    this.#dragging.delete(pointer);
    if (this.#stroke?.pointer !== pointer || !this.#sheet) return;
    this.#stroke = null;
    this.onStroke(this.#sheet);
  }

  /** @param {WheelEvent} event A pinch on a touchpad comes as the wheel with Ctrl. */
  #turn(event) {
    event.preventDefault();
    const turned = -event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
    if (chosen("tool") !== "segment" || event.ctrlKey) {
      const steps = Math.min(Math.max(turned * (event.ctrlKey ? 5 : 1), -120), 120);
      this.viewport.zoomBy(1.002 ** steps, this.viewport.pointOf(event));
      return;
    }
    this.#wheel += turned;
    if (Math.abs(this.#wheel) < WHEEL_STEP) return;
    this.resize(Math.sign(this.#wheel));
    this.#wheel = 0;
  }

  /** @param {CanvasRenderingContext2D} context */
  #drawCursor(context) {
    const tool = chosen("tool");
    if (!this.#pointer || !this.#sheet || (tool !== "brush" && tool !== "eraser")) return;
    context.beginPath();
    context.arc(this.#pointer.x, this.#pointer.y, input("size").valueAsNumber / 2, 0, 2 * Math.PI);
    const colours = ["#000000aa", tool === "brush" ? this.classes.colour : "#ffffff"];
    for (const [at, colour] of colours.entries()) {
      context.strokeStyle = colour;
      context.lineWidth = (at ? 1.5 : 3) / this.viewport.zoom;
      context.stroke();
    }
  }
}
