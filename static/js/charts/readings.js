// The hardware readings that are shown, and their units.

const fixed = (suffix, by = 1) => () => ({ by, suffix });

const bytes = (per) => (largest) => {
  const power = Math.min(4, Math.max(0, Math.floor(Math.log2(largest || 1) / 10)));
  return { by: 1024 ** power, suffix: ` ${["B", "KiB", "MiB", "GiB", "TiB"][power]}${per}` };
};

const traffic = (link) => ({ [`${link}_receive_bytes_per_second`]: "received", [`${link}_send_bytes_per_second`]: "sent" });

// In the order shown. `names` gives each reading its label; `unit` takes the largest value that it must suit.
export const PANELS = [
  { title: "GPU utilisation", gpu: true, unit: fixed("%"), names: { utilization_percent: "" } },
  { title: "Tensor cores active", gpu: true, unit: fixed("%"), names: { tensor_active_percent: "" }, lacking: "Unavailable: this needs a Hopper or newer GPU, or DCGM on the node" },
  { title: "GPU memory", gpu: true, unit: bytes(""), names: { memory_bytes: "" } },
  { title: "GPU power", gpu: true, unit: fixed(" W"), names: { power_watts: "" } },
  { title: "GPU temperature", gpu: true, unit: fixed(" °C"), names: { temperature_celsius: "" } },
  { title: "GPUs throttled", gpu: true, unit: fixed("%", 0.01), names: { power_throttled: "power", thermal_throttled: "heat", hardware_throttled: "hardware" } },
  { title: "PCIe", gpu: true, unit: bytes("/s"), names: traffic("pcie") },
  { title: "NVLink", gpu: true, unit: bytes("/s"), names: traffic("nvlink") },
  { title: "CPU (100% is one core)", gpu: false, unit: fixed("%"), names: { cpu_percent: "" } },
  { title: "Memory", gpu: false, unit: bytes(""), names: { memory_bytes: "" } },
  { title: "Disk", gpu: false, unit: bytes("/s"), names: { disk_read_bytes_per_second: "read", disk_write_bytes_per_second: "write" } },
  { title: "Network (TCP)", gpu: false, unit: bytes("/s"), names: traffic("network") },
];

export const belongsTo = (panel, { device, name }) => panel.gpu === device.startsWith("gpu") && name in panel.names;

// One value for several devices. MIG instances count only where their cards have no reading.
export function average(readings) {
  const known = readings.filter(({ value }) => typeof value === "number");
  const cards = known.filter(({ device }) => !device.includes("."));
  const counted = cards.length ? cards : known;
  return counted.length ? counted.reduce((sum, { value }) => sum + value, 0) / counted.length : null;
}

// `valueOf` gives a series' value at the moment in question.
export function readingOf(panel, allSeries, valueOf) {
  const parts = Object.entries(panel.names).map(([name, label]) => {
    const own = allSeries.filter((series) => series.name === name && belongsTo(panel, series));
    const value = average(own.map((series) => ({ device: series.device, value: valueOf(series) })));
    if (value === null) return null;
    const { by, suffix } = panel.unit(value);
    return `${label} ${Number((value / by).toPrecision(3))}${suffix}`.trim();
  });
  return parts.filter(Boolean).join(" · ") || "unavailable";
}
