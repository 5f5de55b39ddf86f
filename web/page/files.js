// The ways to give the page files: choosing, dropping and pasting.

import { $ } from "./dom.js";

const byName = new Intl.Collator("en", { numeric: true });

// A browser knows the types of only some videos.
const VIDEO_ENDING = /\.(mp4|m4v|mov|mkv|webm|avi|ts|mts|m2ts|mpe?g|flv|wmv|3gp|ogv|h26[45]|26[45]|hevc|dav|mxf|y4m)$/i;

const isVideo = ({ name, type }) => type.startsWith("video/") || VIDEO_ENDING.test(name);

/** Call `onFiles` with the files that the user gives, in the natural order of their names, or `onFault` with why not. */
export function acceptFiles(onFiles, onFault) {
  const take = (files) => {
    const sorted = [...files].sort((a, b) => byName.compare(a.name, b.name));
    const video = sorted.length > 1 && sorted.find(isVideo);
    if (video) onFault(`Give one video at a time, or several images. ${video.name} is a video, and came among ${sorted.length} files.`);
    else if (sorted.length) onFiles(sorted);
  };
  $("choose").onclick = $("choose-other").onclick = () => $("files").click();
  $("files").onchange = () => {
    take($("files").files);
    $("files").value = ""; // so that the same file can be chosen again
  };
  document.addEventListener("paste", ({ target, clipboardData }) => {
    // Text that was copied from a spreadsheet or a document comes with a picture of itself.
    const isForField = target.matches?.("input:not([type=checkbox]), textarea") && clipboardData.getData("text/plain");
    if (!isForField) take(clipboardData.files);
  });

  const light = (isOn) => document.body.classList.toggle("dropping", isOn);
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    light(true);
  });
  document.addEventListener("dragleave", () => light(false));
  document.addEventListener("drop", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    light(false);
    const folder = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).find((entry) => entry?.isDirectory);
    if (folder) onFault(`${folder.name} is a folder. Open it, and drop the files that are in it.`);
    else take(event.dataTransfer.files);
  });
}
