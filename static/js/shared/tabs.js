// Tabs switch without a reload. One that is a link also keeps the address bar in step.

const siblings = (tab) => [...tab.parentElement.querySelectorAll('[role="tab"]')];

export function selectTab(tab) {
  for (const other of siblings(tab)) {
    other.setAttribute("aria-selected", other === tab);
    other.tabIndex = other === tab ? 0 : -1;
    const panel = other.getAttribute("aria-controls");
    document.getElementById(panel).hidden = panel !== tab.getAttribute("aria-controls");
  }
  tab.dispatchEvent(new Event("tab-shown"));
}

function openTab(tab) {
  if (tab.href && tab.href !== location.href) history.pushState(null, "", tab.href);
  selectTab(tab);
}

export const opensElsewhere = (click) => click.ctrlKey || click.metaKey || click.shiftKey;

document.addEventListener("click", (event) => {
  const target = event.target.closest('[role="tab"], [data-opens-tab]');
  if (!target || opensElsewhere(event)) return;
  event.preventDefault();
  openTab(target.dataset.opensTab ? document.getElementById(target.dataset.opensTab) : target);
});

document.addEventListener("keydown", (event) => {
  const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!direction || event.altKey || !event.target.matches('[role="tab"]')) return;
  const tabs = siblings(event.target);
  const next = tabs.at((tabs.indexOf(event.target) + direction) % tabs.length);
  next.focus();
  openTab(next);
});

addEventListener("popstate", () => {
  const links = [...document.querySelectorAll('a[role="tab"]')];
  const tab = links.find((link) => link.href === location.href) ?? links.find((link) => link.pathname === location.pathname);
  if (tab) selectTab(tab);
});

document.querySelectorAll('[role="tab"][aria-selected="true"]').forEach(selectTab);
