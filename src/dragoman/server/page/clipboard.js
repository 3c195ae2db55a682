// Copying the translation.

import { page } from "./elements.js";
import { awaitTranslation } from "./result.js";

/** Copies the translation of the text as it stands, waiting for it if need be, and says how that went. */
export async function copyTranslation() {
  const translation = awaitTranslation();
  const isWritten = await writeToClipboard(translation);
  if (!(await translation)) {
    page.copied.textContent = "Nothing was copied.";
  } else if (isWritten || copyBySelecting()) {
    page.copied.textContent = "Copied.";
  } else {
    page.copied.textContent = "The translation is selected for you to copy.";
  }
}

async function writeToClipboard(translation) {
  // There is no clipboard without HTTPS.
  if (!navigator.clipboard) return false;
  // Safari only allows a write that begins during the click, so the clipboard is handed a promise.
  const content = translation.then((text) => (text ? new Blob([text], { type: "text/plain" }) : Promise.reject()));
  try {
    await Promise.all([content, navigator.clipboard.write([new ClipboardItem({ "text/plain": content })])]);
    return true;
  } catch {
    return false;
  }
}

function copyBySelecting() {
  getSelection().selectAllChildren(page.translation);
  return document.execCommand("copy");
}
