// Showing the files: a video that plays, images one at a time, or an empty frame for anything else.

import { $, clamp, element } from "./dom.js";
import { transformOf, withoutTurn } from "./orientation.js";
import { clock, counted, sizeOf } from "./words.js";

const STILL_SHOWN = "The results are still shown, on an empty frame. Use the timeline to move through them.";
const FIRST_SIZE = "The frame has the first image's size. Where sizes differ, give each image as a file of its own.";

/**
 * `place` is the second of the video, on the server's clock, or the number of the image.
 * `onMove` is called when the place changes, and `onChange` when the picture's kind or size does.
 * `measure` asks the server for the width and height of an image.
 */
class Player {
  files = [];
  place = 0;
  /** The place that was last sought. The frame that shows it may begin a little before. */
  #sought = null;
  /** What the page can show of the files: "video", "images" or "nothing". */
  #shows = "nothing";
  #source = null;
  #seemsVideo = false;
  #video = $("video");
  #image = $("image");
  /** The browser's time for the first frame, which the server calls 0. */
  #origin = null;
  #callback = 0;
  /** The time of the frame that has come on the screen since the last seek began. */
  #landed = null;
  /** The present image, if one is shown: how to `turn` it, whether it `isBroken`, and its upright `size` once that is known. */
  #photo = {};
  #measured = new WeakMap();

  constructor() {
    const video = this.#video;
    video.onloadedmetadata = () => (video.videoWidth ? this.#changed() : this.#show("nothing"));
    video.onseeked = () => {
      this.place = this.#landed ?? this.place;
      this.onMove();
    };
    video.onended = () => {
      this.#sought = this.length;
      this.onMove();
    };
    video.onerror = () => this.#show("nothing");
    video.onplay = video.onpause = () => {
      if (!video.paused) this.#sought = null;
      $("play").textContent = video.paused ? "Play" : "Pause";
    };
    $("play").onclick = () => this.toggle();
  }

  get isVideo() {
    return this.#source ? this.#source.kind === "video" : this.#seemsVideo;
  }

  /** The video's seconds, or the number of images. */
  get length() {
    if (!this.isVideo) return this.#source?.frames ?? this.files.length;
    return this.#source?.duration ?? (Number.isFinite(this.#video.duration) ? this.#video.duration : 0);
  }

  /** The width and height of the frame in whose pixels the boxes are. Each image has its own. */
  get frame() {
    if (this.#photo.size) return this.#photo.size;
    if (this.#source?.width) return [this.#source.width, this.#source.height];
    return [this.#video.videoWidth || 16, this.#video.videoHeight || 9];
  }

  get isFrameKnown() {
    return this.#shows !== "images" || Boolean(this.#photo.size) || (this.#photo.isBroken && this.place === 0);
  }

  /** The place up to which things have happened, which includes an event that was sought. */
  get reached() {
    return this.#sought >= this.length ? Infinity : Math.max(this.place, this.#sought ?? 0);
  }

  /** The file that is the image at `place`, where each file is one image. */
  fileAt(place) {
    return !this.isVideo && this.length === this.files.length ? this.files[Math.floor(place)] : undefined;
  }

  /** Show `files`. Until the server says what they are, `seemsVideo` is the guess. */
  open(files, seemsVideo = files.length === 1 && !files[0].type.startsWith("image/")) {
    this.files = files;
    this.#seemsVideo = seemsVideo;
    this.#source = this.#origin = this.#sought = null;
    this.place = 0;
    this.#show(seemsVideo ? "video" : "images");
  }

  /** Take what the server found in the files, which is told from their bytes and not their names. */
  learn(source) {
    if (!source || source === this.#source) return;
    this.#source = source;
    if (source.kind === "images" && source.frames === this.files.length) {
      if (this.#shows !== "images") return this.#show("images");
    } else if (source.kind !== "video" || this.#shows !== "video") {
      return this.#show("nothing"); // such as a zip of frames, or a GIF, which a browser cannot seek in
    }
    this.#changed();
  }

  seek(place) {
    const before = this.place;
    this.place = this.isVideo ? clamp(place, 0, this.length) : clamp(Math.floor(place), 0, this.length - 1);
    this.#sought = this.isVideo ? place : null;
    if (this.#shows === "images" && this.place !== before) this.#loadImage();
    if (this.#shows === "video") {
      this.#origin ??= 0;
      this.#landed = null;
      // A frame's own time may round down to the frame before.
      this.#video.currentTime = Math.min(this.place + 0.001, this.length - 0.005) + this.#origin;
    }
    this.onMove();
  }

  /** A button that stops at `place`, and brings the picture onto the screen. */
  linkTo(place, properties, ...children) {
    const onclick = () => {
      this.pause();
      this.seek(place);
      $("picture").scrollIntoView({ block: "nearest" });
    };
    return element("button", { type: "button", onclick, ...properties }, ...children);
  }

  toggle() {
    if (this.#shows !== "video") return;
    if (!this.#video.paused) return this.pause();
    if (this.reached === Infinity) this.seek(0);
    this.#video.play().catch(() => {}); // a file that cannot play raises `error` too
  }

  pause() {
    this.#video.pause();
  }

  /** A place in words. */
  nameOf(place) {
    return this.isVideo ? clock(place) : (this.fileAt(place)?.name ?? `image ${Math.floor(place) + 1}`);
  }

  #loadVideo() {
    const video = this.#video;
    // This gives the time of the very frame on the screen, which `currentTime` does not.
    const follow = (_, { mediaTime }) => {
      this.#origin ??= mediaTime;
      this.#landed = Math.max(mediaTime - this.#origin, 0);
      if (!video.seeking) this.place = this.#landed;
      this.#callback = video.requestVideoFrameCallback(follow);
      this.onMove();
    };
    video.src = URL.createObjectURL(this.files[0]);
    this.#callback = video.requestVideoFrameCallback(follow);
  }

  async #loadImage() {
    const [image, file, photo] = [this.#image, this.files[this.place], {}];
    this.#photo = photo;
    const { blob, turn } = await withoutTurn(file);
    if (photo !== this.#photo) return;
    URL.revokeObjectURL(image.src);
    Object.assign(image, { src: URL.createObjectURL(blob), alt: file.name });
    await new Promise((done) => (image.onload = image.onerror = done));
    if (photo !== this.#photo) return;
    const size = [image.naturalWidth, image.naturalHeight];
    Object.assign(photo, size[0] ? { turn, size: turn?.transpose ? size.reverse() : size } : { isBroken: true });
    this.#changed();
    if (!photo.isBroken || this.place === 0) return;
    photo.size = this.#measured.get(file) ?? await this.measure(file).catch(() => undefined); // its result says why
    this.#measured.set(file, photo.size);
    if (photo === this.#photo) this.#changed();
  }

  /** Let go of what is shown, and show the files as `kind`. */
  #show(kind) {
    this.#shows = kind;
    this.#photo = {};
    this.#video.cancelVideoFrameCallback(this.#callback);
    for (const media of [this.#video, this.#image]) {
      URL.revokeObjectURL(media.src);
      media.removeAttribute("src");
    }
    this.#video.load();
    $("play").textContent = "Play";
    if (kind === "video") this.#loadVideo();
    if (kind === "images") this.#loadImage();
    this.#changed();
  }

  #changed() {
    const [width, height] = this.frame;
    const file = this.files[this.#shows === "images" ? this.place : 0];
    this.#video.hidden = this.#shows !== "video";
    this.#image.hidden = this.#shows !== "images" || Boolean(this.#photo.isBroken);
    this.#image.style.transform = transformOf(this.#photo.turn, width / height);
    $("picture").style.setProperty("--shape", width / height);
    $("play").hidden = !this.isVideo;
    $("play").disabled = this.#shows !== "video";
    $("file-name").textContent = file.name;
    $("file-facts").textContent = [
      this.files.length > 1 ? `one of ${counted(this.files.length, "file")}` : sizeOf(file.size),
      this.#source?.width && this.isFrameKnown && `${width} × ${height}`,
      this.#source?.frames > this.files.length && counted(this.#source.frames, "frame"),
    ].filter(Boolean).join(" · ");
    $("unplayable").textContent = this.#trouble(file);
    this.onChange();
  }

  #trouble(file) {
    const cannot = `This browser cannot ${this.isVideo ? "play" : "show"} ${file.name}.`;
    const sized = this.#shows === "nothing" && !this.isVideo && this.length > 1 ? ` ${FIRST_SIZE}` : "";
    if (this.#shows === "nothing" || this.#photo.isBroken) return this.#source ? `${cannot} ${STILL_SHOWN}${sized}` : cannot;
    const { videoWidth, videoHeight } = this.#video;
    const [width, height] = this.frame;
    if (!videoWidth || Math.abs(Math.log((videoWidth * height) / (videoHeight * width))) < 0.05) return "";
    return `This browser reads the video as ${videoWidth} × ${videoHeight}, and the server as ${width} × ${height}. `
      + "The picture is stretched to match, so check that what is drawn lies in place.";
  }
}

export const player = new Player();
