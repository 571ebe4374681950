// The Logs tab: a window on a log of any size. While it reaches the log's end, the socket extends it.
import { uncoloured } from "../logs/colours.js";
import { linesOf, logRow } from "../logs/rows.js";
import { Sheet } from "../logs/sheet.js";
import { Address } from "../shared/address.js";
import { read } from "../shared/api.js";
import { byId } from "../shared/elements.js";
import { opensElsewhere } from "../shared/tabs.js";

const PAGE_LINES = 500;
const MAX_LINES = 3000;
const MAX_CHARACTERS = 1_500_000;
const TYPING_MILLISECONDS = 200;

const [box, panel, form, follow] = ["log", "logs", "log-controls", "follow"].map(byId);
const address = new Address(byId("tab-logs"));
export const whoseLog = Object.fromEntries(["replica", "attempt"].map((name) => [name, address.get(name)]).filter(([, value]) => /^\d{1,6}$/.test(value)));

function isAfter(id, other) {
  const [[offset, line], [otherOffset, otherLine]] = [id, other].map((each) => each.split("-").map(Number));
  return offset > otherOffset || (offset === otherOffset && line > otherLine);
}

// How many lines from the front of the list fit the page.
function fitting(lines) {
  let characters = 0;
  const first = lines.findIndex((line, index) => (characters += line.text.length) > MAX_CHARACTERS || index >= MAX_LINES);
  return first < 0 ? lines.length : Math.max(1, first);
}

export class LogView {
  #lines = [];
  // Where the API goes on from on each side, or null at that end of the log.
  #earlier = null;
  #later = null;
  // The socket's last lines. A fetch may have been answered before some of them were written.
  #recent = [];
  #live = [];
  #connected = false;
  #current = false;
  #turns = 0;
  #attempt = whoseLog.attempt;
  #sheet = new Sheet(box, (line) => logRow(line, this.#urlOf(line.id), line.id === address.get("line"), address.get("q")));

  constructor(run) {
    this.run = run;
    run.on("changed", () => {
      if (this.#connected) return;
      this.#connected = true;
      this.#open();
    });
    run.on("logs", (message) => this.#take(message));
    run.on("state", ({ job }) => this.#offer(job.replicas));
    byId("tab-logs").addEventListener("tab-shown", () => (this.#current ? this.#scroll() : this.#open()));
    follow.checked = !address.get("line");
    this.#listenToControls();
    this.#listenToRows();
  }

  #urlOf(id) {
    return `${byId("tab-logs").pathname}?${new URLSearchParams({ ...whoseLog, ...(this.#attempt && { attempt: this.#attempt }), line: id })}`;
  }

  #offer(replicas) {
    const menu = form.elements.whose;
    if (menu.length !== replicas.length) {
      menu.replaceChildren(...replicas.map(({ attempt, index }) => new Option(`Attempt ${attempt}, replica ${index}`, `attempt=${attempt}&replica=${index}`)));
    }
    menu.hidden = replicas.length < 2;
    menu.value = `attempt=${this.#attempt ?? replicas[0]?.attempt}&replica=${whoseLog.replica ?? 0}`;
  }

  // The socket goes on to a later attempt by itself.
  #turnTo(attempt) {
    const isFirst = this.#attempt === undefined;
    this.#attempt = attempt;
    form.elements.whose.value = `attempt=${attempt}&replica=${whoseLog.replica ?? 0}`;
    if (isFirst) return;
    [this.#recent, this.#current] = [[], false];
    form.querySelector("a[download]").search = new URLSearchParams({ ...whoseLog, attempt });
    address.set({ line: "" });
    this.#open();
  }

  #listenToControls() {
    let typing;
    for (const name of ["q", "rank"]) if (form.elements[name]) form.elements[name].value = address.get(name);
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("input", ({ target }) => {
      if (target.name === "whose") return location.assign(`?${target.value}`);
      if (target === follow && !follow.checked) return;
      address.set({ line: "", ...(target.name && { [target.name]: target.value }) });
      follow.checked = true;
      this.#current = false;
      clearTimeout(typing);
      typing = setTimeout(() => this.#open(), target.name === "q" ? TYPING_MILLISECONDS : 0);
    });
    byId("log-earlier").onclick = () => this.#extend({ end: this.#earlier });
    byId("log-later").onclick = () => this.#extend({ start: this.#later });
    byId("log-start").onclick = () => {
      follow.checked = false;
      address.set({ line: "" });
      this.#open({ start: "0-0" });
    };
  }

  #listenToRows() {
    box.addEventListener("click", (event) => {
      const id = event.target.closest("a[href]")?.parentElement.dataset.id;
      if (!id || opensElsewhere(event)) return;
      event.preventDefault();
      // A line that a search has found is shown among its neighbours.
      form.elements.q.value = "";
      follow.checked = false;
      address.set({ line: id, q: "" });
      this.#open();
    });
    // Scrolling up stops the following; scrolling back to the end resumes it.
    let lastTop = 0;
    box.addEventListener("scroll", () => {
      const atEnd = box.scrollHeight - box.scrollTop - box.clientHeight < 30;
      if (!address.get("line")) follow.checked = !this.#later && (atEnd || (follow.checked && box.scrollTop >= lastTop));
      lastTop = box.scrollTop;
    });
  }

  #read(place) {
    const filter = { search: address.get("q"), rank: address.get("rank") };
    return read(`jobs/${this.run.id}/logs/lines/`, { ...whoseLog, ...(this.#attempt && { attempt: this.#attempt }), ...filter, limit: PAGE_LINES, ...place });
  }

  async #open(place) {
    if (panel.hidden || !this.#connected) return;
    const turn = ++this.#turns;
    this.#current = false;
    const around = address.get("line");
    const asked = await this.#read(place ?? { around });
    const answer = asked ?? (await this.#read({})) ?? { lines: [], earlier: null, later: null };
    if (turn !== this.#turns) return;
    byId("log-problem").hidden = Boolean(asked);
    this.#show(answer.lines, answer.earlier, answer.later);
    box.scrollTop = 0;
    this.#sheet.row(around)?.scrollIntoView({ block: "center" });
    this.#scroll();
  }

  async #extend(place) {
    const turn = ++this.#turns;
    follow.checked = false;
    const answer = await this.#read(place);
    if (!answer || turn !== this.#turns) return;
    const anchor = this.#lines.at(place.end ? 0 : -1)?.id ?? "";
    if (place.end) {
      const lines = [...answer.lines, ...this.#lines];
      const kept = fitting(lines);
      this.#show(lines.slice(0, kept), answer.earlier, lines[kept]?.id ?? this.#later);
    } else {
      const lines = [...this.#lines, ...answer.lines];
      const dropped = lines.length - fitting(lines.toReversed());
      this.#show(lines.slice(dropped), dropped ? lines[dropped].id : this.#earlier, answer.later);
    }
    this.#sheet.row(anchor)?.scrollIntoView({ block: place.end ? "end" : "start" });
  }

  #show(lines, earlier, later) {
    [this.#lines, this.#earlier, this.#later, this.#current] = [lines, earlier, later, true];
    box.classList.toggle("filtered", Boolean(address.get("q") || address.get("rank")));
    this.#sheet.replace(lines, Boolean(address.get("q") || lines.find((line) => line.id === address.get("line"))?.phase));
    this.#append(this.#recent);
  }

  #take({ settled, live, skipped, attempt }) {
    if (attempt !== Number(this.#attempt)) this.#turnTo(attempt);
    const lines = settled.flatMap(linesOf);
    this.#recent = (skipped ? lines : this.#recent.concat(lines)).slice(-Math.max(MAX_LINES, lines.length));
    this.#live = live.flatMap(linesOf);
    if (!this.#current || this.#later) return;
    if (panel.hidden && follow.checked) this.#current = false;
    else if (skipped && follow.checked) this.#open();
    else if (skipped) this.#detach();
    else this.#append(lines);
  }

  // Lines do not move under a reader who is not following.
  #detach() {
    const [offset, line] = this.#lines.at(-1)?.id.split("-") ?? [0, -1];
    this.#later = `${offset}-${Number(line) + 1}`;
    this.#append([]);
  }

  #append(candidates) {
    const [search, rank, last] = [address.get("q").toLowerCase(), address.get("rank"), this.#lines.at(-1)?.id];
    const matches = (line) => (!rank || line.rank === Number(rank)) && (!search || uncoloured(line.text).toLowerCase().includes(search));
    const added = this.#later ? [] : candidates.filter((line) => (!last || isAfter(line.id, last)) && matches(line));
    const lines = this.#lines.concat(added);
    const dropped = lines.length - fitting(lines.toReversed());
    if (dropped && !follow.checked && !this.#later) return this.#detach();
    this.#sheet.dropFirst(Math.min(dropped, this.#lines.length));
    this.#sheet.append(lines.slice(Math.max(dropped, this.#lines.length)), this.#later ? [] : this.#live.filter(matches));
    this.#lines = lines.slice(dropped);
    if (dropped) this.#earlier = this.#lines[0].id;
    byId("log-before").hidden = !this.#earlier;
    byId("log-after").hidden = !this.#later;
    requestAnimationFrame(() => this.#scroll());
  }

  #scroll() {
    if (follow.checked) box.scrollTop = box.scrollHeight;
  }
}
