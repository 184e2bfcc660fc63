/** The keyboard, and the window that lists its keys. */

import { button, choose, chosen, element, find, input, make, nudge } from "./dom.js";

/**
 * @import {Editor} from "./editor.js"
 * @typedef {[keys: Record<string, () => unknown>, shown: string, meaning: string]} Shortcut
 */

/**
 * @param {Editor} editor
 * @returns {Shortcut[]}
 */
function shortcutsOf(editor) {
  const { tools, viewport, images, navigator } = editor;
  /** @param {string} id */
  const press = (id) => () => element(id).click();
  /** @param {string} name */
  const tool = (name) => () => choose("tool", name);
  /** @param {string} name */
  const toggle = (name) => () => choose("style", chosen("style") === name ? "overlay" : name);
  const digits = Array.from({ length: 9 }, (_, at) => [`${at + 1}`, () => choose("class", at)]);
  const zoomIn = () => viewport.zoomBy(1.4);
  return [
    [
      { b: tool("brush"), s: tool("segment"), e: tool("eraser"), h: tool("pan") },
      "B, S, E, H",
      "Brush, segment, eraser, move",
    ],
    [Object.fromEntries(digits), "1 to 9", "Choose a class"],
    [
      { "[": () => tools.resize(-1), "]": () => tools.resize(1) },
      "[ and ]",
      "A smaller or larger brush or segment",
    ],
    [{ o: press("marking") }, "O", "Mark separate objects; hold Shift to add to the last"],
    [
      { "Ctrl+z": press("undo"), "Ctrl+Shift+z": press("redo"), "Ctrl+y": press("redo") },
      "Ctrl+Z, Ctrl+Y",
      "Undo, redo",
    ],
    [{}, "Right button", "Erase"],
    [{}, "Wheel", "Zoom, or with the segment tool change the level"],
    [{}, "Space and drag", "Move the image"],
    [
      { "+": zoomIn, "=": zoomIn, "-": () => viewport.zoomBy(1 / 1.4), f: press("fit") },
      "+, -, F",
      "Zoom in, zoom out, fit",
    ],
    [
      { l: toggle("outlines"), u: toggle("doubt"), p: toggle("off") },
      "L, U, P",
      "Outlines, where the model is unsure, no prediction",
    ],
    [{}, "Hold V", "See the bare image"],
    [{ a: press("accept") }, "A", "Accept the prediction as labels"],
    [
      { arrowup: () => images.move(-1), arrowdown: () => images.move(1), n: press("next") },
      "↑, ↓, N",
      "The previous, next or suggested image",
    ],
    [
      { ",": () => nudge(input("plane"), -1), ".": () => nudge(input("plane"), 1) },
      ", and .",
      "The previous or next plane of a stack",
    ],
    [
      {
        "Shift+arrowup": () => navigator.move(-1, 0),
        "Shift+arrowdown": () => navigator.move(1, 0),
        "Shift+arrowleft": () => navigator.move(0, -1),
        "Shift+arrowright": () => navigator.move(0, 1),
      },
      "Shift and arrows",
      "The next tile of a large image",
    ],
    [{ "?": press("show-help") }, "?", "This list"],
  ];
}

/** @param {KeyboardEvent} event */
function nameOf({ key, ctrlKey, metaKey, shiftKey, altKey }) {
  // Some keyboards need Shift or AltGr to type a digit or a bracket.
  const isSign = /^[^a-z]$/i.test(key);
  const control = (ctrlKey && !(altKey && isSign)) || metaKey ? "Ctrl+" : "";
  return `${control}${altKey && !isSign ? "Alt+" : ""}${shiftKey && !isSign ? "Shift+" : ""}${key.toLowerCase()}`;
}

/** @param {KeyboardEvent} event */
function isForControl({ target }) {
  const isText = target instanceof HTMLInputElement && ["text", "search"].includes(target.type);
  return (isText && !target.readOnly) || document.querySelector("dialog[open]") !== null;
}

/** @param {Editor} editor */
export function listenToKeys(editor) {
  const shortcuts = shortcutsOf(editor);
  const actions = new Map(shortcuts.flatMap(([keys]) => Object.entries(keys)));
  const terms = shortcuts.flatMap(([, shown, meaning]) => [
    make("dt", make("kbd", shown)),
    make("dd", meaning),
  ]);
  element("shortcuts").append(...terms);
  const help = find("#help", HTMLDialogElement);
  button("show-help").addEventListener("click", () => help.showModal());
  button("close-help").addEventListener("click", () => help.close());

  /** @type {Record<string, (isDown: boolean) => void>} */
  const held = {
    " ": (isDown) => {
      editor.tools.isSpaceDown = isDown;
    },
    v: (isDown) => editor.showBare(isDown),
  };
  addEventListener("keydown", (event) => {
    const name = nameOf(event);
    // Space still works the control that Tab has led to.
    const isPressing = name === " " && !editor.viewport.canvas.matches(":hover");
    if (isForControl(event) || isPressing || !(actions.has(name) || Object.hasOwn(held, name)))
      return;
    event.preventDefault();
    if (Object.hasOwn(held, name)) held[name](true);
    actions.get(name)?.();
  });
  addEventListener("keyup", ({ key }) => held[key.toLowerCase()]?.(false));
  addEventListener("blur", () => {
    for (const release of Object.values(held)) release(false);
  });
}
