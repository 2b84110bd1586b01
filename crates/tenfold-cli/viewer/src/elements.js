// Makes elements and short texts. Names only ever become text nodes, never markup.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} tag @param {string} className @param {(Node | string)[]} children */
function html(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} className @param {string} text @param {() => void} action */
function button(className, text, action) {
  const element = html("button", className, text);
  element.addEventListener("click", action);
  return element;
}

/** @param {Element} parent @param {string} tag @param {Record<string, string | number>} attributes */
function addSvg(parent, tag, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.textContent = text;
  return parent.appendChild(element);
}

/** The end of a name tells the most. @param {string} text @param {number} most */
function clipped(text, most) {
  return text.length > most ? `…${text.slice(1 - most)}` : text;
}

/** @param {number} count @param {string} noun */
function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** @param {number} ms */
function duration(ms) {
  const [value, unit] = ms >= 1000 ? [ms / 1000, "s"] : ms >= 0.1 ? [ms, "ms"] : [ms * 1000, "µs"];
  return `${Number(value.toPrecision(3))} ${unit}`;
}

/**
 * @template Key, Value
 * @param {Map<Key, Value[]>} lists @param {Key} key @param {Value} value
 */
function addTo(lists, key, value) {
  const list = lists.get(key);
  if (list) list.push(value);
  else lists.set(key, [value]);
}
