// Correcting the translation of the typed text, which the server then learns.

import { postJson } from "./api.js";
import { page, submitOnCommandEnter } from "./elements.js";
import { apiKey, describeFailure } from "./key.js";
import * as session from "./session.js";

// What is being corrected, as `{ q, s, source, target }`. It stays, whatever is typed above, until it is saved.
let correction = null;
let isLearning = false;

/** Tells whether the server learns corrections. */
export function serverLearns() {
  return isLearning;
}

/** Asks the server to learn a pair, given as `{ q, s, source, target }` and perhaps a `context`. */
export function suggest(fields) {
  return postJson("suggest", { ...fields, q: fields.q.toWellFormed(), s: fields.s.toWellFormed(), api_key: apiKey() });
}

/** Offers corrections. `currentPair` gives the text with its translation, and `onSaved` is called after each. */
export function listenForCorrections(currentPair, onSaved) {
  isLearning = true;
  page.edit.hidden = false;
  show(session.load("correction", null));
  page.edit.addEventListener("click", () => {
    if (!correction?.isEdited) show(currentPair());
    page.correctionText.focus();
  });
  page.correctionText.addEventListener("input", () => {
    correction = { ...correction, s: page.correctionText.value, isEdited: true };
    session.save("correction", correction);
  });
  page.correctionCancel.addEventListener("click", close);
  submitOnCommandEnter(page.correction);
  page.correction.addEventListener("submit", async (event) => {
    event.preventDefault();
    const saved = correction;
    showState("Saving…");
    try {
      await suggest(saved);
    } catch (error) {
      showState(`Not saved. ${describeFailure(error)}`, { isError: true });
      return;
    }
    // What was typed while the request was under way has yet to be saved.
    if (correction === saved) close();
    else showState("");
    onSaved();
  });
}

function show(pair) {
  correction = pair;
  session.save("correction", pair);
  page.correction.hidden = !pair;
  page.correctionSource.textContent = pair?.q ?? "";
  page.correctionText.value = pair?.s ?? "";
  page.correctionText.lang = pair?.target ?? "";
  showState("");
}

function close() {
  show(null);
  page.translation.focus();
}

function showState(message, { isError = false } = {}) {
  page.correctionState.textContent = message;
  page.correction.classList.toggle("error", isError);
}
