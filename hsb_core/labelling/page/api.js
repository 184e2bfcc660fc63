/** Requests to the server. */

/**
 * @typedef {{image: string, frame: number, plane: number, y: number, x: number}} Place
 * @typedef {{id: string, name: string, annotated: boolean}} ImageFile
 * @typedef {{name: string, path: string, images: ImageFile[], leftOut: string[]}} Folder
 * @typedef {{name: string, colour: string, fixed: boolean}} LabelClass
 *
 * @typedef {object} Training
 * @property {"idle" | "running" | "done" | "failed"} phase
 * @property {string} command
 * @property {string} [step]
 * @property {number | null} [share]
 * @property {number} [seconds]
 * @property {string} [message]
 *
 * @typedef {object} State All that can change without this tab's doing.
 * @property {LabelClass[]} classes
 * @property {number} firstObject The first class that is not a background.
 * @property {number} revision It rises with every saved stroke.
 * @property {(Place & {revision: number})[]} painted
 * @property {Place[]} suggested
 * @property {string[]} unreadable
 * @property {boolean} compiling
 * @property {Training} training
 */

// Tabs share the token, so that one which outlived its server can save to the next.
localStorage.setItem("token", new URLSearchParams(location.search).get("token") ?? "");
const token = () => localStorage.getItem("token") ?? "";

/** The server cannot be reached, or is not the one that this page came from. */
export class Disconnected extends Error {
  message = "hsb label has stopped. Start it again, and open the new address in another tab.";
}

/**
 * @param {string} name
 * @param {object} query
 * @param {BodyInit} [body]
 */
async function request(name, query, body) {
  const address = `api/${name}?${new URLSearchParams(Object.entries(query))}`;
  const options = { method: body === undefined ? "GET" : "POST", headers: { "X-Token": token() } };
  const response = await fetch(address, { ...options, body }).catch(() => null);
  if (!response || response.status === 403) throw new Disconnected();
  if (response.status === 400) throw new Error((await response.json()).error);
  if (!response.ok) throw new Error("hsb met an error of its own; the terminal says more.");
  return response;
}

/**
 * @param {string} name
 * @param {object} query
 * @param {BodyInit} [body] With one, the request changes something.
 * @returns {Promise<any>}
 */
export const ask = async (name, query = {}, body = undefined) =>
  (await request(name, query, body)).json();

/**
 * Raw pixels, and some facts about them.
 * @param {string} name
 * @param {object} query
 * @returns {Promise<{bytes: ArrayBuffer, facts: any}>}
 */
export async function askPixels(name, query) {
  const response = await request(name, query);
  const facts = JSON.parse(response.headers.get("X-Facts") ?? "{}");
  return { bytes: await response.arrayBuffer(), facts };
}

/** @param {string} name A file that a link can lead to. */
export const linkTo = (name) => `api/${name}?token=${encodeURIComponent(token())}`;

/** @param {Place} place */
export const keyOf = ({ image, frame, plane, y, x }) => [image, frame, plane, y, x].join("/");

/** @param {unknown} problem */
export const messageOf = (problem) => (problem instanceof Error ? problem.message : `${problem}`);
