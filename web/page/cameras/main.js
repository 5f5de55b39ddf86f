// The camera preview: a card for each source, with its latest annotated frame and its counts.
// Pictures are fetched one by one. As MJPEG streams, six would use up a browser's connections.

const main = document.querySelector("main");
const note = document.getElementById("note");

function show(source, n) {
  if (!main.children[n]) main.append(document.querySelector("template").content.cloneNode(true));
  const [img, name, answer, facts] = main.children[n].querySelectorAll("img, b, span, small");
  name.textContent = source.name;
  answer.textContent = source.latest;
  facts.dataset.state = source.state;
  facts.textContent = `${source.state}, ${source.answered} answered, ${source.dropped} dropped`
    + (source.latency_ms === null ? "" : `, ${Math.round(source.latency_ms)} ms`)
    + source.warnings.map((warning) => `. ${warning}`).join("");
  const address = `frames/${n}?${source.shown}`;
  if (source.shown && img.complete && img.getAttribute("src") !== address) {
    img.onload = () => (img.alt = `${source.name}, ${img.naturalWidth}x${img.naturalHeight}`);
    img.src = address;
  }
}

async function refresh() {
  let hasEnded = false;
  try {
    (await (await fetch("status", { cache: "no-store" })).json()).cameras.forEach(show);
  } catch {
    hasEnded = true;
  }
  const words = hasEnded ? "The stream has ended" : "Camera preview";
  if (note.textContent !== words) note.textContent = words;
  main.classList.toggle("ended", hasEnded);
  setTimeout(refresh, hasEnded ? 2000 : 60);
}

refresh();
