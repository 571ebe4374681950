// The rows of a log on the page. Those of a set-up phase lie in that phase's section.
import { element } from "../shared/elements.js";

export class Sheet {
  #live = [];
  // The phases that the reader has opened or closed.
  #chosen = new Map();

  // `rowOf` makes a line's row.
  constructor(box, rowOf) {
    Object.assign(this, { box, rowOf });
  }

  replace(lines, unfolded) {
    this.unfolded = unfolded;
    this.box.replaceChildren();
    this.append(lines, []);
  }

  // The live lines, such as progress bars, replace those before them.
  append(lines, live) {
    this.#live.forEach((row) => this.#remove(row));
    lines.forEach((line) => this.#add(line));
    this.#live = live.map((line) => this.#add(line));
  }

  dropFirst(count) {
    [...this.box.querySelectorAll(".line")].slice(0, count).forEach((row) => this.#remove(row));
  }

  row(id) {
    return this.box.querySelector(`[data-id="${CSS.escape(id)}"]`);
  }

  #remove(row) {
    const section = row.closest("details");
    row.remove();
    if (section?.childElementCount === 1) section.remove();
  }

  #add(line) {
    const last = this.box.lastElementChild;
    const phase = last?.dataset.phase;
    // Once output moves on, a section folds.
    if (phase && phase !== line.phase) last.open = this.#chosen.get(phase) ?? this.unfolded;
    const parent = !line.phase ? this.box : phase === line.phase ? last : this.box.appendChild(this.#section(line.phase));
    return parent.appendChild(this.rowOf(line));
  }

  #section(phase) {
    const summary = element("summary", { onclick: () => this.#chosen.set(phase, !section.open) }, `Set-up: ${phase}`);
    const section = element("details", { open: this.#chosen.get(phase) ?? true }, summary);
    section.dataset.phase = phase;
    return section;
  }
}
