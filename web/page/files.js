// The ways to give the page files: choosing, dropping and pasting.

import { $ } from "./dom.js";

const byName = new Intl.Collator("en", { numeric: true });

/** Call `onFiles` with the files that the user gives, in the natural order of their names. */
export function acceptFiles(onFiles, onError) {
  const take = (files) => {
    if (files.length) onFiles([...files].sort((a, b) => byName.compare(a.name, b.name)));
  };
  $("choose").onclick = $("choose-other").onclick = () => $("files").click();
  $("files").onchange = () => {
    take($("files").files);
    $("files").value = ""; // so that the same file can be chosen again
  };
  document.addEventListener("paste", (event) => take(event.clipboardData.files));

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
    if (folder) onError(new Error(`${folder.name} is a folder. Open it, and drop the files that are in it.`));
    else take(event.dataTransfer.files);
  });
}
