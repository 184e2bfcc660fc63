/** The button that trains the full recipe, and the window that follows it. */

import { ask, linkTo } from "./api.js";
import { button, element, find, say } from "./dom.js";

/** @import {State, Training} from "./api.js" */

const TITLES = {
  idle: "Training has not started",
  running: "Training",
  done: "The model is ready",
  failed: "Training did not finish",
};

export class TrainingDialog {
  /** @type {(state: State) => void} */
  onState = () => {};
  /** @type {(problem: unknown) => void} */
  onProblem = () => {};
  /** Resolves once every stroke so far is on the disk. */
  whenSaved = async () => {};
  #dialog = find("#training", HTMLDialogElement);
  /** @type {Training["phase"]} */
  #phase = "idle";

  constructor() {
    button("train").addEventListener("click", () => {
      if (this.#phase === "idle" || this.#phase === "failed") this.#send("train");
      else this.#dialog.showModal();
    });
    button("again").addEventListener("click", () => this.#send("train"));
    button("stop").addEventListener("click", () => this.#send("stop"));
    button("close-training").addEventListener("click", () => this.#dialog.close());
    button("copy").addEventListener("click", async () => {
      await navigator.clipboard.writeText(element("command").textContent);
      button("copy").textContent = "Copied";
    });
  }

  /** @param {"train" | "stop"} order */
  async #send(order) {
    try {
      if (order === "train") await this.whenSaved();
      this.onState(await ask(order, {}, ""));
      if (order === "train") this.#dialog.showModal();
      else this.#dialog.close();
    } catch (problem) {
      this.#dialog.close();
      this.onProblem(problem);
    }
  }

  /** @param {Training} training */
  update({ phase, step, share, seconds = 0, message = "", command }) {
    this.#phase = phase;
    const names = { running: "Training…", done: "Model and report" };
    button("train").textContent =
      phase === "running" || phase === "done" ? names[phase] : "Train a model";
    element("training-title").textContent = TITLES[phase];
    element("training-running").hidden = button("stop").hidden = phase !== "running";
    element("training-done").hidden = phase !== "done";
    button("again").hidden = phase === "running";
    say("training-failed", message);
    element("training-step").textContent = `${step}… (${seconds} s)`;
    const bar = find("#training-progress", HTMLProgressElement);
    if (typeof share === "number") bar.value = share;
    else bar.removeAttribute("value");
    if (element("command").textContent !== command) element("command").textContent = command;
    for (const name of ["report", "model"]) find(`#${name}`, HTMLAnchorElement).href = linkTo(name);
  }
}
