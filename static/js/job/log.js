// The Logs tab and the overview's last lines. Live lines, such as progress bars, are replaced each time.

const MOST_CHARACTERS = 600_000;
const MOST_BLOCKS = 5000;
const TAIL_LINES = 10;
const COLOURS = /\x1b\[[0-9;:]*m/g;

const log = document.getElementById("log");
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

function scrollToEnd() {
  if (following) log.scrollTop = log.scrollHeight;
}

function showTail() {
  let text = "";
  for (let element = log.lastChild; element && text.split("\n").length <= TAIL_LINES; element = element.previousSibling) {
    text = element.textContent + text;
  }
  const lines = text.split("\n").slice(-TAIL_LINES - 1);
  document.getElementById("log-tail").textContent = lines.map((line) => (line.length > 400 ? `${line.slice(0, 400)}…` : line)).join("\n");
}

export function noteSkippedLog() {
  document.getElementById("log-skipped").hidden = false;
}

export function showLog({ settled, live }) {
  liveBlocks.forEach((element) => element.remove());
  for (const record of settled) characters += log.appendChild(block(record)).textContent.length;
  while (characters > MOST_CHARACTERS || log.childElementCount > MOST_BLOCKS) {
    characters -= log.firstChild.textContent.length;
    log.firstChild.remove();
    noteSkippedLog();
  }
  liveBlocks = live.map(block);
  log.append(...liveBlocks);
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
