/** The list of classes: choosing, adding, naming and colouring them. */

import { ask } from "./api.js";
import { button, choose, element, find, newRow } from "./dom.js";

/** @import {LabelClass, State} from "./api.js" */

export class Classes {
  /** @type {LabelClass[]} */
  list = [];
  firstObject = 1;
  /** The class that is painted with. */
  position = 1;
  /** @type {(state: State) => void} */
  onSaved = () => {};
  /** @type {(problem: unknown) => void} */
  onRefused = () => {};

  constructor() {
    button("add-class").addEventListener("click", () => this.#add());
  }

  get colours() {
    return this.list.map(({ colour }) => colour);
  }

  get colour() {
    return this.list[this.position]?.colour ?? "#ffffff";
  }

  /**
   * @param {State} state
   * @returns {boolean} Whether anything changed.
   */
  update({ classes, firstObject }) {
    if (JSON.stringify(classes) === JSON.stringify(this.list)) return false;
    this.list = classes;
    this.firstObject = firstObject;
    this.position = Math.min(this.position, classes.length - 1);
    this.#show();
    return true;
  }

  #show() {
    element("classes").replaceChildren(...this.list.map((each, at) => this.#row(each, at)));
  }

  /**
   * @param {LabelClass} own
   * @param {number} position
   */
  #row({ name, colour, fixed }, position) {
    const row = newRow("class-row");
    const [radio, picker, text] = ["radio", "color", "text"].map((type) =>
      find(`[type=${type}]`, HTMLInputElement, row),
    );
    Object.assign(radio, { value: position, checked: position === this.position });
    Object.assign(find("kbd", HTMLElement, row), {
      textContent: position + 1,
      hidden: position > 8,
    });
    picker.value = colour;
    const title = fixed ? "The data set names this class" : "Double-click to rename";
    // Until it is asked for, the name must not swallow the shortcuts.
    Object.assign(text, { value: name, readOnly: true, title });
    const edit = () => {
      text.readOnly = fixed;
      text.select();
    };

    row.addEventListener("click", (event) => event.target !== radio && radio.click());
    radio.addEventListener("input", () => {
      this.position = position;
    });
    text.addEventListener("dblclick", edit);
    text.addEventListener("keydown", ({ key }) => {
      if (key === "Escape") text.value = name;
      if (key === "Enter" && text.readOnly) edit();
      else if (key === "Enter" || key === "Escape") text.blur();
    });
    text.addEventListener("blur", () => {
      text.readOnly = true;
      if (text.value !== name) this.#save({ position, name: text.value });
    });
    picker.addEventListener("change", () => this.#save({ position, name, colour: picker.value }));
    return row;
  }

  async #add() {
    let number = this.list.length;
    while (this.list.some(({ name }) => name === `class ${number}`)) number++;
    if (!(await this.#save({ name: `class ${number}` }))) return;
    choose("class", this.list.length - 1);
    const text = find("#classes li:last-child [type=text]", HTMLInputElement);
    text.readOnly = false;
    text.focus();
    text.select();
  }

  /** @param {{position?: number, name: string, colour?: string}} change */
  async #save(change) {
    try {
      this.onSaved(await ask("classes", {}, JSON.stringify(change)));
      return true;
    } catch (problem) {
      this.#show();
      this.onRefused(problem);
      return false;
    }
  }
}
