// The Logs tab and the overview's last lines. Live lines, such as progress bars, are replaced each time.

const MOST_CHARACTERS = 600_000;
const MOST_BLOCKS = 5000;
const TAIL_LINES = 10;
const COLOURS = /\x1b\[[0-9;:]*m/g;

const log = document.getElementById("log");
// Every settled block, oldest first. Those of a set-up phase lie in that phase's section.
const blocks = [];
const sections = new Map();
let liveBlocks = [];
let characters = 0;
let following = true;

function block({ time, rank, text }) {
  const element = document.createElement("div");
  element.dataset.time = new Date(time * 1000).toTimeString().slice(0, 8);
  element.dataset.rank = rank === null ? "" : `rank ${rank}`;
  element.append(Object.assign(document.createElement("pre"), { textContent: text.replace(COLOURS, "") }));
  return element;
}

// Once output moves on, a section folds, unless the reader has opened or closed it.
function foldSections() {
  for (const section of sections.values()) {
    if (!section.dataset.settled) section.open = false;
    section.dataset.settled = true;
  }
}

function sectionOf(phase) {
  if (!sections.has(phase)) {
    foldSections();
    const section = Object.assign(document.createElement("details"), { open: true });
    const summary = Object.assign(document.createElement("summary"), { textContent: `Set-up: ${phase}` });
    summary.addEventListener("click", () => (section.dataset.settled = true));
    section.dataset.phase = phase;
    section.append(summary);
    sections.set(phase, log.appendChild(section));
  }
  return sections.get(phase);
}

function add(record) {
  if (!record.phase) foldSections();
  return (record.phase ? sectionOf(record.phase) : log).appendChild(block(record));
}

function dropOldest() {
  const oldest = blocks.shift();
  const parent = oldest.parentElement;
  characters -= oldest.textContent.length;
  oldest.remove();
  if (parent !== log && parent.childElementCount === 1) {
    parent.remove();
    sections.delete(parent.dataset.phase);
  }
  noteSkippedLog();
}

function scrollToEnd() {
  if (following) log.scrollTop = log.scrollHeight;
}

function showTail() {
  let text = "";
  for (const element of [...blocks.slice(-TAIL_LINES), ...liveBlocks].reverse()) {
    if (text.split("\n").length > TAIL_LINES) break;
    const { phase } = element.parentElement.dataset;
    text = (phase ? element.textContent.replace(/[^\n]*\n/g, (line) => `[${phase}] ${line}`) : element.textContent) + text;
  }
  const lines = text.split("\n").slice(-TAIL_LINES - 1);
  document.getElementById("log-tail").textContent = lines.map((line) => (line.length > 400 ? `${line.slice(0, 400)}…` : line)).join("\n");
}

export function noteSkippedLog() {
  document.getElementById("log-skipped").hidden = false;
}

export function showLog({ settled, live }) {
  liveBlocks.forEach((element) => element.remove());
  for (const record of settled) {
    blocks.push(add(record));
    characters += blocks.at(-1).textContent.length;
  }
  while (characters > MOST_CHARACTERS || blocks.length > MOST_BLOCKS) dropOldest();
  liveBlocks = live.map(add);
  showTail();
  requestAnimationFrame(scrollToEnd);
}

// Scrolling up stops the following; scrolling back to the end resumes it.
let lastTop = 0;
log.addEventListener("scroll", () => {
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 30;
  following = atEnd || (following && log.scrollTop >= lastTop);
  lastTop = log.scrollTop;
});
document.getElementById("tab-logs").addEventListener("tab-shown", scrollToEnd);
