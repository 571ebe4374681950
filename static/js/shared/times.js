// Relative times, running durations and what they cost, kept current.

const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

export function duration(seconds, parts) {
  const first = UNITS.findIndex(([, size]) => seconds >= size);
  if (first < 0) return "<1s";
  return UNITS.slice(first, first + parts)
    .map(([unit, size]) => {
      const count = Math.floor(seconds / size);
      seconds -= count * size;
      return count + unit;
    })
    .join(" ");
}

function show(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

export function updateTimes() {
  for (const element of document.querySelectorAll("time[datetime]")) {
    const time = new Date(element.dateTime);
    const seconds = (Date.now() - time) / 1000;
    element.title ||= time.toLocaleString(undefined, { dateStyle: "medium", timeStyle: "long" });
    show(element, seconds < 5 ? "just now" : `${duration(seconds, 1)} ago`);
  }
  for (const element of document.querySelectorAll("[data-since]")) {
    const { since, until } = element.dataset;
    show(element, duration(((until ? new Date(until) : Date.now()) - new Date(since)) / 1000, 2));
  }
  for (const element of document.querySelectorAll("[data-cost]")) {
    const { cost, hourly, asOf } = element.dataset;
    const amount = Number(cost) + (hourly * Math.max(0, Date.now() - new Date(asOf))) / 3600_000;
    show(element, amount.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }));
  }
}

updateTimes();
setInterval(updateTimes, 1000);
document.addEventListener("htmx:afterSwap", updateTimes);
document.addEventListener("htmx:oobAfterSwap", updateTimes);
