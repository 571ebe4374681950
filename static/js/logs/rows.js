import { element } from "../shared/elements.js";
import { coloured } from "./colours.js";

// A record of the socket holds several lines. One that may still be redrawn has no offset, and so no id.
export const linesOf = ({ offset, text, ...rest }) =>
  text.split("\n").slice(0, -1).map((line, index) => ({ ...rest, text: line, id: offset === undefined ? null : `${offset}-${index}` }));

// The time is drawn by the style sheet, so that copied lines come without it.
export function logRow({ id, time, rank, text }, url, isCurrent = false, search = "") {
  const date = new Date(time * 1000);
  const stamp = element("a", { title: date.toLocaleString(), tabIndex: isCurrent ? 0 : -1 });
  stamp.dataset.time = date.toTimeString().slice(0, 8);
  stamp.dataset.rank = rank === null ? "" : `rank ${rank}`;
  if (id) Object.assign(stamp, { href: url, ariaLabel: `Link to this line of ${stamp.dataset.time}` });
  const row = element("div", { className: "line" }, stamp, element("pre", {}, ...coloured(`${text}\n`, search)));
  if (id) row.dataset.id = id;
  if (isCurrent) row.ariaCurrent = "true";
  return row;
}
