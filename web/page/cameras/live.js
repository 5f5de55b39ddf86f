// The grid of cameras. One request at a time fetches the new frames of those that are on the screen.

import { $, setChildren } from "../dom.js";
import { read } from "../server.js";
import { Camera } from "./camera.js";

const MANY = 7;
// The pause grows with the frames that came, so a page costs its server at most 40 frames a second.
const LEAST_PAUSE_MS = 60;
const MS_PER_FRAME = 25;

let cameras = [];

/** Show a card for each of the `cameras` of the server's status. */
export function showCameras(statuses) {
  cameras = statuses.map(({ name }) => cameras.find((camera) => camera.name === name) ?? new Camera(name));
  setChildren($("cameras"), cameras.map((camera) => camera.element));
  $("cameras").classList.toggle("many", cameras.length >= MANY);
  cameras.forEach((camera, number) => camera.showStatus(statuses[number]));
}

/** Fetch and show the new frames. Gives the milliseconds to wait until the next time. */
export async function showFrames() {
  const seen = cameras.filter((camera) => camera.wantedWidth);
  if (!seen.length || document.querySelector("dialog[open]")) return 4 * LEAST_PAUSE_MS;
  const { frames } = await read("/live", {
    cameras: seen.map((camera) => cameras.indexOf(camera)),
    shown: seen.map((camera) => camera.index),
    width: Math.max(...seen.map((camera) => camera.wantedWidth)),
  });
  await Promise.all(frames.map((frame) => cameras.find(({ name }) => name === frame.name)?.showFrame(frame)));
  return Math.max(LEAST_PAUSE_MS, MS_PER_FRAME * frames.length);
}
