// The settings of a view, kept in the address bar. A tab keeps its own in its link while another is open.
export class Address {
  constructor(tab = null) {
    this.tab = tab;
    if (tab && this.#isOpen) tab.search = location.search;
    // Back can lead to the same tab with settings that have been changed since.
    addEventListener("popstate", () => tab && this.#isOpen && tab.search !== location.search && location.reload());
  }

  get #isOpen() {
    return !this.tab || this.tab.pathname === location.pathname;
  }

  get(name) {
    return new URLSearchParams((this.tab ?? location).search).get(name) ?? "";
  }

  // Two numbers, the lower first, or null.
  get range() {
    const range = [parseFloat(this.get("from")), parseFloat(this.get("to"))];
    return range.every(Number.isFinite) && range[0] < range[1] ? range : null;
  }

  set range(range) {
    const [from, to] = range?.map((end) => String(Number(end.toFixed(3)))) ?? [];
    this.set({ from, to });
  }

  set(values) {
    const url = new URL((this.tab ?? location).href);
    for (const [name, value] of Object.entries(values)) {
      if (value) url.searchParams.set(name, value);
      else url.searchParams.delete(name);
    }
    url.search = url.search.replaceAll("%2C", ",");
    if (this.tab) this.tab.href = url;
    if (this.#isOpen) history.replaceState(null, "", url);
  }
}
