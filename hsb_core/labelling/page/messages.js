/** What the page says: whether all is saved, what went wrong, and what to do next. */

import { messageOf } from "./api.js";
import { button, element, say } from "./dom.js";

/** @import {Outbox} from "./outbox.js" */

const PASSING_MILLISECONDS = 6000;

/**
 * A screen in place of the image; with no title, none.
 * @param {string} title
 * @param {string} text
 * @param {boolean} offersRetry
 */
export function showNotice(title = "", text = "", offersRetry = false) {
  element("notice").hidden = !title;
  element("notice-title").textContent = title;
  element("notice-text").textContent = text;
  button("retry").hidden = !offersRetry;
}

export class Alerts {
  /** Why the server does not answer. */
  connection = "";
  #passing = "";
  #timer = 0;

  /** @param {Outbox} outbox */
  constructor(outbox) {
    this.outbox = outbox;
  }

  /** @param {unknown} problem It is shown for a few seconds. */
  mention(problem) {
    this.#passing = messageOf(problem);
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#passing = "";
      this.show();
    }, PASSING_MILLISECONDS);
    this.show();
  }

  show() {
    const { waiting, problem } = this.outbox;
    const strokes = waiting.length === 1 ? "1 stroke is" : `${waiting.length} strokes are`;
    const isStuck = waiting.length > 0 && problem !== "";
    const saved = element("saved");
    saved.dataset.state = isStuck ? "failed" : waiting.length ? "saving" : "saved";
    saved.textContent = isStuck ? "Not saved" : waiting.length ? "Saving…" : "All saved";
    const unsaved = `${strokes} not saved. Keep this tab open, and it will try again. ${problem}`;
    say("alert", isStuck ? unsaved : this.connection || this.#passing);
  }
}
