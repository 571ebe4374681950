// The Telemetry tab.
import { Chart, insertInOrder } from "./chart.js";
import { Line } from "./line.js";

const fixed = (suffix) => ({ scale: () => ({ by: 1, suffix }), of: () => ({ by: 1, suffix }) });

function bytes(per) {
  const of = (size) => {
    const power = Math.min(4, Math.max(0, Math.floor(Math.log2(size || 1) / 10)));
    return { by: 1024 ** power, suffix: ` ${["B", "KiB", "MiB", "GiB", "TiB"][power]}${per}` };
  };
  const peak = (line) => line.y.reduce((a, b) => Math.max(a, b), 0);
  return { of, scale: (lines) => of(Math.max(...[...lines.values()].map(peak))) };
}

// In the order shown. `lines` gives each series its label; a GPU's label is its device.
const PANELS = [
  { title: "GPU utilisation", unit: fixed("%"), gpu: "utilization_percent" },
  { title: "GPU memory", unit: bytes(""), gpu: "memory_bytes" },
  { title: "GPU power", unit: fixed(" W"), gpu: "power_watts" },
  { title: "GPU temperature", unit: fixed(" °C"), gpu: "temperature_celsius" },
  { title: "CPU (100% is one core)", unit: fixed("%"), lines: { cpu_percent: "CPU" } },
  { title: "Memory", unit: bytes(""), lines: { memory_bytes: "memory" } },
  { title: "Disk", unit: bytes("/s"), lines: { disk_read_bytes_per_second: "read", disk_write_bytes_per_second: "write" } },
  { title: "Network (TCP)", unit: bytes("/s"), lines: { network_receive_bytes_per_second: "received", network_send_bytes_per_second: "sent" } },
];

function readingOf(chart) {
  const parts = [...chart.lines].map(([label, line]) => {
    const { by, suffix } = chart.unit.of(line.last);
    const value = line.last === null ? "unavailable" : Number((line.last / by).toPrecision(3)) + suffix;
    return chart.lines.size > 1 ? `${label} ${value}` : value;
  });
  return parts.length > 2 ? "" : parts.join(" · ");
}

export function showHardware(updates) {
  for (const { device, name, times, values } of updates) {
    const isGpu = device.startsWith("gpu");
    const panel = PANELS.find((candidate) => (isGpu ? candidate.gpu === name : candidate.lines?.[name]));
    if (!panel) continue;
    if (!panel.chart) {
      panel.chart = new Chart(panel.title, panel.unit);
      insertInOrder(document.getElementById("hardware-charts"), panel.chart.card, String(PANELS.indexOf(panel)));
      document.getElementById("no-telemetry").hidden = true;
    }
    const label = isGpu ? device : panel.lines[name];
    if (!panel.chart.lines.has(label)) panel.chart.lines.set(label, new Line());
    panel.chart.lines.get(label).add(times, values);
    panel.chart.update(readingOf(panel.chart));
  }
}
