// A line with a terminal's colour codes, as text and spans.
import { element } from "../shared/elements.js";

const CODE = /\x1b\[([0-9;:]*)m/g;
// Of black, red, green, yellow, blue, magenta, cyan and white, in tones that suit either theme.
const NAMED = ["muted", "bad", "good", "warning", "series-5", "series-3", "series-2", "text"].map((name) => `var(--${name})`);
const SWITCHES = {
  1: { fontWeight: 700 },
  2: { opacity: 0.7 },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  22: { fontWeight: "", opacity: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  39: { color: "" },
  49: { background: "" },
};

export const uncoloured = (text) => text.replace(CODE, "");

// Takes the arguments of code 38 or 48 off the list.
function extended(codes) {
  if (codes.shift() === 2) return `rgb(${codes.splice(0, 3)})`;
  const number = codes.shift();
  if (number < 16) return NAMED[number % 8];
  if (number >= 232) return `rgb(${Array(3).fill(8 + 10 * (number - 232))})`;
  return `rgb(${[36, 6, 1].map((place) => Math.floor((number - 16) / place) % 6).map((level) => level && 55 + 40 * level)})`;
}

function restyled(before, text) {
  const codes = text.replace("::", ":").split(/[;:]/).map(Number);
  let style = { ...before };
  while (codes.length) {
    const code = codes.shift();
    const [kind, number] = [Math.floor(code / 10), code % 10];
    if (code === 0) style = {};
    else if (code in SWITCHES) Object.assign(style, SWITCHES[code]);
    // The script chose for a background of its own, so its colours are moved towards ours.
    else if (code === 38) style.color = `color-mix(in srgb, ${extended(codes)} 65%, var(--text))`;
    else if (kind === 3 || kind === 9) style.color = NAMED[number];
    else if (kind === 4 || kind === 10) style.background = `color-mix(in srgb, ${code === 48 ? extended(codes) : NAMED[number]} 22%, transparent)`;
  }
  return style;
}

function marked(text, search) {
  if (!search) return [text];
  const parts = text.split(new RegExp(`(${search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i"));
  return parts.map((part, index) => (index % 2 ? element("mark", {}, part) : part));
}

export function coloured(text, search = "") {
  let style = {};
  return text.split(CODE).flatMap((part, index) => {
    if (index % 2) style = restyled(style, part);
    if (index % 2 || !part) return [];
    if (!Object.keys(style).length) return marked(part, search);
    const span = element("span", {}, ...marked(part, search));
    Object.assign(span.style, style);
    return span;
  });
}
