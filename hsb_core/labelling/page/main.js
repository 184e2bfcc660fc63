/** Starts the page, or says why it cannot. */

import { ask, messageOf } from "./api.js";
import { button } from "./dom.js";
import { Editor } from "./editor.js";
import { showNotice } from "./messages.js";
import { listenToKeys } from "./shortcuts.js";

/** @import {Folder} from "./api.js" */

/** @param {Folder} folder */
async function start(folder) {
  const editor = new Editor(folder);
  editor.update(await ask("state"));
  document.body.classList.remove("empty");
  listenToKeys(editor);
  editor.keepPolling();
  // The address remembers the sheet, for a reload.
  const [image, ...numbers] = location.hash.slice(1).split("/");
  const [frame = 0, plane = 0, y = 0, x = 0] = numbers.map(Number);
  const isKnown = editor.images.nameOf(image) !== undefined;
  editor.open(isKnown ? { image, frame, plane, y, x } : editor.images.placeIn(folder.images[0].id));
}

button("retry").addEventListener("click", () => location.reload());
document.body.classList.add("empty");
showNotice("Reading the folder…");
try {
  /** @type {Folder} */
  const folder = await ask("folder");
  const leftOut = folder.leftOut.length ? ` Left out: ${folder.leftOut.join("; ")}.` : "";
  const advice = `Put PNG, JPEG or TIFF files in ${folder.path}, or start hsb label on another folder.`;
  if (folder.images.length) await start(folder);
  else showNotice("There are no images in this folder", advice + leftOut, true);
} catch (problem) {
  showNotice("This folder cannot be opened", messageOf(problem), true);
}
