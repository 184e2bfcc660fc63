/** Joins the parts of the page: it opens sheets, and passes each change on to what must follow. */

import { ask, Disconnected, keyOf, messageOf } from "./api.js";
import { Channels } from "./channels.js";
import { Classes } from "./classes.js";
import { button, element, say } from "./dom.js";
import { History } from "./history.js";
import { Images } from "./images.js";
import { drawLabels, Layer } from "./layers.js";
import { Alerts, showNotice } from "./messages.js";
import { Navigator } from "./navigator.js";
import { Outbox } from "./outbox.js";
import { Prediction } from "./prediction.js";
import { Sheet } from "./sheet.js";
import { Tools } from "./tools.js";
import { TrainingDialog } from "./training.js";
import { Viewport } from "./viewport.js";

/** @import {Folder, Place, State} from "./api.js" */

const POLL_MILLISECONDS = 800;

export class Editor {
  viewport = new Viewport();
  classes = new Classes();
  channels = new Channels();
  navigator = new Navigator();
  training = new TrainingDialog();
  outbox = new Outbox();
  alerts = new Alerts(this.outbox);
  prediction = new Prediction(this.classes);
  tools = new Tools(this.viewport, this.classes);
  history = new History((sheet, edit) => {
    this.#changes++;
    this.outbox.send(sheet.place, edit.after);
  });
  /** @type {Sheet?} */
  sheet = null;
  #labels = new Layer();
  /** @type {Place?} The sheet that is to be opened next. */
  #wanted = null;
  #isOpening = false;
  #isBare = false;
  #isCompiling = false;
  /** The last save, by any tab, that a prediction has been asked for after. */
  #revision = 0;
  /** It rises when a stroke is made or saved, which puts an answer on its way out of date. */
  #changes = 0;

  /** @param {Folder} folder */
  constructor(folder) {
    this.folder = folder;
    this.images = new Images(folder);
    const { viewport, classes, channels, training, outbox, alerts, prediction, tools, history } =
      this;
    viewport.layers = () => {
      const marks = [...prediction.shown, this.#labels, ...tools.preview];
      return this.sheet ? [channels.layer, ...(this.#isBare ? [] : marks)] : [];
    };
    this.images.onChoose = this.navigator.onChoose = (place) => this.open(place);
    classes.onSaved = training.onState = (state) => this.update(state);
    classes.onRefused = training.onProblem = channels.onProblem = (why) => alerts.mention(why);
    channels.onChange = () => viewport.redraw();
    prediction.onChange = () => {
      viewport.redraw();
      this.#showHint();
    };
    tools.onStroke = (sheet) => history.record(sheet);
    outbox.onChange = () => alerts.show();
    outbox.onSaved = (place, revision) => this.#noteSaved(place, revision);
    training.whenSaved = () => outbox.whenEmpty();

    for (const direction of /** @type {const} */ (["undo", "redo"])) {
      button(direction).addEventListener(
        "click",
        () => this.sheet && history.step(this.sheet, direction),
      );
    }
    button("fit").addEventListener("click", () => viewport.fit());
    button("accept").addEventListener("click", async () => {
      const { sheet } = this;
      await outbox.whenEmpty().catch(() => {});
      if (sheet) prediction.accept(sheet, () => history.record(sheet));
    });
  }

  /** @param {boolean} isBare */
  showBare(isBare) {
    this.#isBare = isBare;
    this.viewport.redraw();
  }

  /** @param {Place} place While one sheet loads, only the last that is asked for waits. */
  async open(place) {
    this.#wanted = place;
    this.images.select(place.image);
    if (this.#isOpening) return;
    this.#isOpening = true;
    this.tools.use(null);
    for (let next = null; next !== this.#wanted; ) {
      next = this.#wanted;
      await this.#load(next);
    }
    this.#isOpening = false;
    this.tools.use(this.sheet);
    this.navigator.use(this.sheet);
    this.prediction.use(this.sheet);
  }

  /** @param {Place} place */
  async #load(place) {
    const name = this.images.nameOf(place.image);
    try {
      const sheet = await Sheet.at(place);
      const unsaved = this.outbox.waitingFor(sheet.place);
      for (const show of await Promise.all([this.channels.fetch(sheet), sheet.fetchSaved()]))
        show();
      for (const { runs } of unsaved) sheet.apply(runs);
      this.#show(sheet);
      this.images.unreadable.delete(place.image);
      showNotice();
    } catch (problem) {
      if (problem instanceof Disconnected) return this.images.select(this.sheet?.place.image ?? "");
      this.sheet = null;
      this.images.unreadable.add(place.image);
      showNotice(
        "This image cannot be opened",
        `${messageOf(problem)}. Choose another on the left.`,
        true,
      );
    }
    element("title").textContent = `${this.folder.name} / ${name}`;
    document.title = `${name} · hsb label`;
    window.history.replaceState(null, "", `#${keyOf(this.sheet?.place ?? place)}`);
  }

  /** @param {Sheet} sheet */
  #show(sheet) {
    const [layer, { classes }] = [new Layer(sheet.width, sheet.height), this];
    this.sheet = sheet;
    this.#labels = layer;
    sheet.onChange = (box) => {
      drawLabels(layer, sheet, classes.colours, classes.firstObject, box);
      this.viewport.redraw();
    };
    sheet.onChange(sheet.box);
    this.prediction.use(null);
    this.history.show(sheet);
    this.viewport.show(sheet);
  }

  /**
   * @param {Place} place
   * @param {number} revision
   */
  #noteSaved(place, revision) {
    this.#changes++;
    // After a gap, another tab has saved too, and the next poll fetches what it painted.
    const isNext = revision === this.#revision + 1;
    if (isNext) this.#revision = revision;
    if (isNext && this.sheet && keyOf(place) === keyOf(this.sheet.place))
      this.sheet.revision = revision;
    this.prediction.refresh();
  }

  /** Follow other tabs, the ranking and the training, for as long as the page is open. */
  async keepPolling() {
    try {
      const changes = this.#changes;
      const state = await ask("state");
      this.update(state);
      if (changes === this.#changes) await this.#catchUp(state);
      this.alerts.connection = "";
    } catch (problem) {
      this.alerts.connection = messageOf(problem);
    }
    this.alerts.show();
    setTimeout(() => this.keepPolling(), POLL_MILLISECONDS);
  }

  /** @param {State} state */
  update(state) {
    if (this.classes.update(state)) {
      this.sheet?.onChange(this.sheet.box);
      this.prediction.refresh();
    }
    this.images.update(state);
    this.navigator.update(state.painted);
    this.training.update(state.training);
    this.#isCompiling = state.compiling;
    this.#showHint();
  }

  /** @param {State} state */
  async #catchUp({ revision, painted }) {
    const [{ sheet }, changes] = [this, this.#changes];
    if (!sheet || (revision === this.#revision && !this.alerts.connection)) return;
    const saved = painted.find((each) => keyOf(each) === keyOf(sheet.place));
    if (saved?.revision !== sheet.revision) {
      const show = await sheet.fetchSaved();
      if (changes !== this.#changes || sheet.isBeingPainted || this.outbox.waiting.length) return;
      show();
    }
    this.#revision = revision;
    this.prediction.refresh();
  }

  #showHint() {
    const { isAnswered, labels, problem } = this.prediction;
    const [first, second] = this.classes.list.map(({ name }) => name);
    let hint = "";
    if (problem) hint = `There is no prediction for this image. ${problem}`;
    else if (this.#isCompiling) {
      hint =
        "hsb is compiling for this computer. That takes about half a minute, and is needed only once. You can paint meanwhile.";
    } else if (!isAnswered) hint = this.#isOpening ? "" : "Looking at the image…";
    else if (!labels)
      hint = `Paint a stroke of “${second}” and a stroke of “${first}”. The prediction then appears.`;
    say("hint", this.sheet ? hint : "");
  }
}
