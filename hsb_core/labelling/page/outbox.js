/** Strokes on their way to the disk. Each stays here, in order, until the server has saved it. */

import { ask, keyOf, messageOf } from "./api.js";

/** @import {Place} from "./api.js" */

const RETRY_MILLISECONDS = 1500;

export class Outbox {
  /** @type {{place: Place, runs: Uint32Array<ArrayBuffer>}[]} */
  waiting = [];
  /** Why the first of those could not be saved. */
  problem = "";
  onChange = () => {};
  /** @type {(place: Place, revision: number) => void} */
  onSaved = () => {};

  constructor() {
    addEventListener("beforeunload", (event) => {
      if (this.waiting.length) event.preventDefault();
    });
  }

  /**
   * @param {Place} place
   * @param {Uint32Array<ArrayBuffer>} runs
   */
  send(place, runs) {
    if (this.waiting.push({ place, runs }) === 1) this.#deliver();
    this.onChange();
  }

  /** @param {Place} place */
  waitingFor(place) {
    return this.waiting.filter((each) => keyOf(each.place) === keyOf(place));
  }

  /** Wait until every stroke is saved; fail if one cannot be. */
  async whenEmpty() {
    while (this.waiting.length) {
      if (this.problem) throw new Error(this.problem);
      await new Promise((resolve) => setTimeout(resolve, 20));
    }
  }

  async #deliver() {
    /** Sheets that have refused since the last pause. They must not hold up the others. */
    const refused = new Set();
    while (this.waiting.length) {
      const next = this.waiting.find(({ place }) => !refused.has(keyOf(place)));
      if (!next) {
        await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
        refused.clear();
        continue;
      }
      try {
        const { revision } = await ask("edit", next.place, next.runs);
        this.waiting.splice(this.waiting.indexOf(next), 1);
        if (!refused.size) this.problem = "";
        this.onSaved(next.place, revision);
      } catch (problem) {
        refused.add(keyOf(next.place));
        this.problem = messageOf(problem);
      }
      this.onChange();
    }
  }
}
