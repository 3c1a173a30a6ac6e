// Builds elements. A string only ever becomes a text node, so nothing that a job names can become markup.

/** @typedef {Node | string | false | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {Child[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  for (const child of children) if (child) made.append(child);
  return made;
}

/** @param {string} id */
export function byId(id) {
  const found = document.getElementById(id);
  if (!found) throw new Error(`the page has no #${id}`);
  return found;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
export function link(text, action) {
  const button = element("button", "link", text);
  button.type = "button";
  button.addEventListener("click", action);
  return button;
}

/**
 * A fold whose content is built by the click or the key that first opens it. The toggle event comes later, and would
 * leave the fold open and empty for a moment.
 * @param {Child[]} summary
 * @param {() => Node[]} content
 */
export function fold(summary, content, open = false) {
  const heading = element("summary", "", ...summary);
  const details = element("details", "", heading);
  const fill = () => {
    for (const node of content()) details.append(node);
  };
  details.open = open;
  if (open) fill();
  else heading.addEventListener("click", fill, { once: true });
  return details;
}

/**
 * Builds the first `most` of the items, and a link that shows as many more.
 * @template Item
 * @param {Item[]} items
 * @param {number} most
 * @param {(item: Item) => HTMLElement} build
 * @param {"li" | "p"} tag Of the element that holds the link.
 * @returns {HTMLElement[]}
 */
export function someOf(items, most, build, tag = "p") {
  // A single item takes no more room than the link to it would.
  if (items.length <= most + 1) return items.map(build);
  const shown = items.slice(0, most).map(build);
  const showMore = () => {
    const next = someOf(items.slice(most), Math.max(most, 100), build, tag);
    more.replaceWith(...next);
    const first = next[0].querySelector("button, summary") ?? next[0];
    if (first instanceof HTMLElement) first.focus();
  };
  const more = element(tag, "", link(`${items.length - most} more…`, showMore));
  return [...shown, more];
}
