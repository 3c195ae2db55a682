// The page's elements. Users' text only ever reaches them as text nodes.

const toCamelCase = (id) => id.replace(/-(\w)/g, (_, letter) => letter.toUpperCase());
const identified = [...document.querySelectorAll("[id]")];

/** The elements of the page by their ids: `#key-field` is `page.keyField`. */
export const page = Object.fromEntries(identified.map((element) => [toCamelCase(element.id), element]));

/** Creates an element that has the given properties. */
export function createElement(tag, properties = {}) {
  return Object.assign(document.createElement(tag), properties);
}

/** Creates a list item whose button shows a text and calls `onPick` when it is pressed. */
export function createChoice(text, language, onPick) {
  const item = createElement("li");
  const button = createElement("button", { type: "button", textContent: text, dir: "auto", lang: language });
  button.addEventListener("click", onPick);
  item.append(button);
  return item;
}

/** Lets Ctrl+Enter submit a form from its text area, where Enter begins a new line. */
export function submitOnCommandEnter(form) {
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.isComposing) return;
    event.preventDefault();
    event.stopPropagation();
    form.requestSubmit();
  });
}

/** Makes a link download a file that the page holds. */
export function offerDownload(link, file) {
  URL.revokeObjectURL(link.href);
  link.href = URL.createObjectURL(file);
  link.download = file.name;
  link.replaceChildren("Download ", createElement("bdi", { textContent: file.name }));
}
