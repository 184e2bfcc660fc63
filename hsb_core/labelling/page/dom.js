/** Finding and making elements. Text is only ever set as text. */

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} type
 * @param {ParentNode} parent
 * @returns {T}
 */
export function find(selector, type, parent = document) {
  const found = parent.querySelector(selector);
  if (!(found instanceof type)) throw new Error(`The page lacks ${selector}.`);
  return found;
}

/** @param {string} id */
export const element = (id) => find(`#${id}`, HTMLElement);
/** @param {string} id */
export const input = (id) => find(`#${id}`, HTMLInputElement);
/** @param {string} id */
export const button = (id) => find(`#${id}`, HTMLButtonElement);

/**
 * @param {keyof HTMLElementTagNameMap} tag
 * @param {(Node | string)[]} children
 */
export function make(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/** @param {string} id A template that holds one list item. */
export function newRow(id) {
  const content = document.importNode(find(`#${id}`, HTMLTemplateElement).content, true);
  return find("li", HTMLLIElement, content);
}

/** @param {string} name A group of radio buttons. */
export const chosen = (name) => find(`[name=${name}]:checked`, HTMLInputElement).value;

/**
 * @param {string} name
 * @param {string | number} value
 */
export function choose(name, value) {
  const radio = document.querySelector(`[name=${name}][value="${value}"]`);
  if (radio instanceof HTMLInputElement) radio.click();
}

/**
 * Show a line of text, or with none hide its element.
 * @param {string} id
 * @param {string} text
 */
export function say(id, text) {
  Object.assign(element(id), { textContent: text, hidden: !text });
}

/**
 * Move a slider as its user would.
 * @param {HTMLInputElement} slider
 * @param {number} steps
 */
export function nudge(slider, steps) {
  slider.valueAsNumber += steps;
  slider.dispatchEvent(new Event("input"));
}

/** @param {HTMLCanvasElement} canvas */
export function contextOf(canvas) {
  const context = canvas.getContext("2d");
  if (!context) throw new Error("The browser cannot draw an image this large.");
  return context;
}
