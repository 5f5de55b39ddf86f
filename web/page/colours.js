// The colours of labels and tracks. The palette is that of annotated videos.

const PALETTE = [
  "#1478ff", "#ff8c00", "#00c850", "#ff2daa", "#00c8eb",
  "#ff372d", "#aa50ff", "#ffcd00", "#00d7aa", "#a5dc00",
];
export const INK = "#0b0c10";
export const GREY = "#a0a9bb";
export const RED = "#ff372d";

export const nthColour = (number) => PALETTE[number % PALETTE.length];

/** The colour in which text can be read on `fill`. */
export const inkOn = (fill) => (["#1478ff", "#aa50ff", INK].includes(fill) ? "white" : INK);
