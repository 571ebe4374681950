// Children that are strings become text, never markup.
export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// A message as children, with its commands as <code>: the same rule as the templates' `with_code`.
export function withCode(message) {
  const parts = message.split(/(".*?"|(?<!`)`[^`\n]+`(?!`))/);
  return parts.map((part, index) => (index % 2 && part[0] === "`" ? element("code", {}, part.slice(1, -1)) : part));
}

export const byId = (id) => document.getElementById(id);

// Moves only what is out of place, since moving a node takes its focus and its hover away.
export function arrange(parent, children) {
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
  while (parent.children.length > children.length) parent.lastElementChild.remove();
}
