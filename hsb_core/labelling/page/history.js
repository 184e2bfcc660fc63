/** Undo and redo, for each sheet on its own. */

import { keyOf } from "./api.js";
import { button } from "./dom.js";

/** @import {Edit, Sheet} from "./sheet.js" */

const MAX_STEPS = 200;

export class History {
  /** @type {Map<string, {undo: Edit[], redo: Edit[]}>} */
  #steps = new Map();

  /** @param {(sheet: Sheet, edit: Edit) => void} save */
  constructor(save) {
    this.save = save;
  }

  /** @param {Sheet} sheet */
  #of(sheet) {
    const steps = this.#steps.get(keyOf(sheet.place)) ?? { undo: [], redo: [] };
    this.#steps.set(keyOf(sheet.place), steps);
    return steps;
  }

  /** @param {Sheet} sheet Its stroke has just ended. */
  record(sheet) {
    const edit = sheet.finish();
    if (!edit) return;
    const steps = this.#of(sheet);
    steps.undo = [...steps.undo.slice(1 - MAX_STEPS), edit];
    steps.redo = [];
    this.save(sheet, edit);
    this.show(sheet);
  }

  /**
   * @param {Sheet} sheet
   * @param {"undo" | "redo"} direction
   */
  step(sheet, direction) {
    const steps = this.#of(sheet);
    const last = sheet.isBeingPainted ? undefined : steps[direction].pop();
    if (!last) return;
    sheet.begin();
    sheet.apply(last.before, last.after);
    const edit = sheet.finish();
    if (edit) {
      steps[direction === "undo" ? "redo" : "undo"].push(edit);
      this.save(sheet, edit);
    }
    this.show(sheet);
  }

  /** @param {Sheet} sheet */
  show(sheet) {
    button("undo").disabled = !this.#of(sheet).undo.length;
    button("redo").disabled = !this.#of(sheet).redo.length;
  }
}
