/** The list of images: which are labelled, and which to do next. */

import { button, element, input, make, say } from "./dom.js";

/** @import {Folder, Place, State} from "./api.js" */

const NOTES = { labelled: "", bare: "", suggested: "suggested", unreadable: "unreadable" };

export class Images {
  /** @type {(place: Place) => void} */
  onChoose = () => {};
  /** @type {Set<string>} */
  unreadable = new Set();
  /** @type {State?} */
  #state = null;
  #current = "";

  /** @param {Folder} folder */
  constructor({ images, leftOut }) {
    this.rows = images.map((image) => {
      const note = make("small");
      const link = Object.assign(make("button", make("span", image.name), note), {
        title: image.name,
      });
      link.addEventListener("click", () => this.onChoose(this.placeIn(image.id)));
      return { ...image, note, link, item: make("li", link) };
    });
    const list = element("images");
    for (const { item } of this.rows) list.append(item);
    say("left-out", leftOut.length ? `Left out: ${leftOut.join("; ")}.` : "");
    button("next").addEventListener("click", () => this.#next && this.onChoose(this.#next));
    input("filter").addEventListener("input", () => {
      const wanted = input("filter").value.toLowerCase();
      for (const { name, item } of this.rows) item.hidden = !name.toLowerCase().includes(wanted);
    });
  }

  /** @param {string} id */
  nameOf(id) {
    return this.rows.find((row) => row.id === id)?.name;
  }

  /**
   * Where an image opens: at its labels, or else at the part that is suggested.
   * @param {string} image
   * @returns {Place}
   */
  placeIn(image) {
    const known = [...(this.#state?.painted.toReversed() ?? []), ...(this.#state?.suggested ?? [])];
    const { frame = 0, plane = 0, y = 0, x = 0 } = known.find((each) => each.image === image) ?? {};
    return { image, frame, plane, y, x };
  }

  /** @param {number} steps Down the list, as far as it is shown. */
  move(steps) {
    const shown = this.rows.filter(({ item, id }) => !item.hidden || id === this.#current);
    shown[shown.findIndex(({ id }) => id === this.#current) + steps]?.link.click();
  }

  /** @param {string} id */
  select(id) {
    this.#current = id;
    for (const row of this.rows) row.link.ariaCurrent = `${row.id === id}`;
    this.rows.find((row) => row.id === id)?.item.scrollIntoView({ block: "nearest" });
  }

  get #next() {
    return this.#state?.suggested[0];
  }

  /** @param {State} state */
  update(state) {
    this.#state = state;
    const [painted, suggested] = [state.painted, state.suggested].map(
      (places) => new Set(places.map(({ image }) => image)),
    );
    let labelled = 0;
    for (const { id, annotated, link, note } of this.rows) {
      /** @type {keyof typeof NOTES} */
      let status = suggested.has(id) ? "suggested" : "bare";
      if (annotated || painted.has(id)) status = "labelled";
      if (this.unreadable.has(id) || state.unreadable.includes(id)) status = "unreadable";
      labelled += +(status === "labelled");
      if (link.dataset.state === status) continue;
      link.dataset.state = status;
      link.ariaDescription = status === "bare" ? "not labelled" : status;
      note.textContent = NOTES[status];
    }
    element("progress").textContent = `${labelled} of ${this.rows.length} labelled`;
    button("train").disabled = !labelled;
    const next = this.#next;
    button("next").hidden = !next;
    const plane = next?.plane ? `, plane ${next.plane + 1}` : "";
    element("next-name").textContent = next ? `${this.nameOf(next.image)}${plane}` : "";
  }
}
