// The text area, and the drafts that keep whatever was typed there before the page replaced it.
// A draft is `{ text, direction }`.

import { createChoice, page } from "./elements.js";
import { isOffered, selectDirection, selectedDirection } from "./languages.js";
import * as session from "./session.js";

const PREVIEW_LENGTH = 120;

// The drafts stand newest first.
let drafts = [];
// The translation that a swap put into the text area. Until it is edited, it is not the user's work.
let swappedIn = null;
let onChange;

/** Restores the text and the drafts that this tab had. `changeListener` is called when a draft is picked. */
export function restoreEditor(changeListener) {
  onChange = changeListener;
  const saved = session.load("editor", { text: "", drafts, swappedIn });
  drafts = saved.drafts;
  swappedIn = saved.swappedIn;
  // On a slow connection, the user may have begun to type before this script ran.
  if (!page.text.value) page.text.value = saved.text;
  if (page.text.value !== saved.text) keepDraft({ text: saved.text, direction: session.load("direction", {}) });
  showDrafts();
  recordText();

  page.text.addEventListener("input", recordText);
  page.forget.addEventListener("click", forgetDrafts);
  window.addEventListener("beforeunload", (event) => {
    if (!session.isSaved("editor") && (page.text.value || drafts.length)) event.preventDefault();
  });
}

/** Replaces the text by its translation, and keeps what was typed as a draft. */
export function swapIn(translation, direction) {
  replaceText({ text: translation, direction }, { isTyped: false });
}

/** Returns the draft that the last swap replaced, unless its translation has been edited since. */
export function draftBeforeSwap() {
  return page.text.value === swappedIn ? drafts[0] : undefined;
}

/** Puts a draft back, with its languages. The text that it replaces becomes a draft in turn if it was typed. */
export function restoreDraft(draft) {
  drafts = drafts.filter((other) => other !== draft);
  replaceText(draft, { isTyped: true });
}

function replaceText({ text, direction }, { isTyped }) {
  if (page.text.value !== swappedIn) keepDraft({ text: page.text.value, direction: selectedDirection() });
  page.text.value = text;
  swappedIn = isTyped ? null : page.text.value;
  if (isOffered(direction)) selectDirection(direction);
  showDrafts();
  recordText();
  onChange();
}

function keepDraft(draft) {
  if (draft.text.trim()) drafts = [draft, ...drafts.filter((other) => other.text !== draft.text)];
}

function forgetDrafts() {
  drafts = [];
  page.choose.focus();
  showDrafts();
  recordText();
}

function showDrafts() {
  const choices = drafts.map((draft) =>
    createChoice(draft.text.trim().slice(0, PREVIEW_LENGTH), "", () => {
      restoreDraft(draft);
      page.text.focus();
    }),
  );
  page.drafts.replaceChildren(...choices);
  page.forget.hidden = !drafts.length;
}

function recordText() {
  page.shadow.textContent = page.text.value;
  session.save("editor", { text: page.text.value, drafts, swappedIn });
}
