// The field for the API key.

import { page } from "./elements.js";
import * as session from "./session.js";

/** Restores the key that this tab had, and saves it as it is typed. */
export function restoreKey() {
  page.key.value = session.load("key", "");
  page.key.addEventListener("input", () => {
    session.save("key", page.key.value);
    markKeyRefused(false);
  });
}

/** Returns the key, without the spaces that pasting may bring. */
export function apiKey() {
  return page.key.value.trim();
}

/** Marks the field as the cause of a refusal, or takes the mark away. */
export function markKeyRefused(isRefused) {
  page.key.ariaInvalid = String(isRefused);
  if (isRefused) {
    page.keyField.hidden = false;
    page.key.setAttribute("aria-describedby", "message");
  } else {
    page.key.removeAttribute("aria-describedby");
  }
}

/** Says why the server refused the key, and where to enter one. */
export function describeKeyRefusal() {
  const cause = apiKey() ? "The server does not accept this API key." : "This server needs an API key.";
  return `${cause} The field for it is at the top of the page.`;
}

/** Says why a request failed, and marks the field if the key was the cause. */
export function describeFailure(error) {
  if (error.code !== "api_key") return error.message;
  markKeyRefused(true);
  return describeKeyRefusal();
}

/** Moves the focus to the field, ready for a key to be pasted. */
export function focusKey() {
  page.key.focus();
  page.key.select();
}
