// The page's entry point, which loads the server's settings and connects the controls.

import { listenForPointing } from "./alignment.js";
import { SLOW_MESSAGE, getJson, watchForDelay } from "./api.js";
import { copyTranslation } from "./clipboard.js";
import { listenForCorrections } from "./correction.js";
import { draftBeforeSwap, restoreDraft, restoreEditor, swapIn } from "./editor.js";
import { page } from "./elements.js";
import { restoreKey } from "./key.js";
import { AUTO, listLanguages, selectDirection, selectedDirection } from "./languages.js";
import { keepTrayInView, showNotice } from "./notice.js";
import {
  currentPair,
  currentTranslation,
  reverseDirection,
  setCharacterLimit,
  translateAfter,
  translateAgain,
  translateNow,
} from "./result.js";
import { listenForReview } from "./review.js";
import { listenForFiles, resumeUploads } from "./uploads.js";

// An input method's half-composed word is seldom worth translating, but Android's keyboards compose every word.
const COMPOSITION_DELAY_MS = 1500;

let connection;
let isConnected = false;

/** Loads the server's settings and languages, and then starts translating. */
async function connect() {
  connection?.abort();
  connection = new AbortController();
  const { signal } = connection;
  const retry = { label: "Try again", action: connect };
  try {
    const loading = Promise.all([getJson("frontend/settings", signal), getJson("languages", signal)]);
    const [settings, languages] = await watchForDelay(loading, () => showNotice(SLOW_MESSAGE, retry));
    start(settings, languages);
  } catch (error) {
    if (!signal.aborted) showNotice(error.message, retry, { isError: true });
  }
}

function start(settings, languages) {
  listLanguages(languages, settings.language.target.code);
  setCharacterLimit(settings.charLimit);
  page.file.accept = settings.supportedFilesFormat.join(",");
  page.choose.disabled = false;
  page.keyField.hidden = !settings.apiKeys;
  listenToControls(settings.frontendTimeout);
  if (settings.suggestions) listenForCorrections(currentPair, translateAgain);
  isConnected = true;
  translateNow();
}

function listenToControls(typingDelayMs) {
  page.text.addEventListener("input", (event) => {
    translateAfter(event.isComposing ? COMPOSITION_DELAY_MS : typingDelayMs);
  });
  page.text.addEventListener("compositionend", () => translateAfter(typingDelayMs));
  page.key.addEventListener("input", () => translateAfter(typingDelayMs));
  page.key.addEventListener("change", resumeUploads);
  page.source.addEventListener("change", changeDirection);
  page.target.addEventListener("change", changeDirection);
  page.swap.addEventListener("click", swap);
  page.copy.addEventListener("click", copyTranslation);
  document.addEventListener("keydown", runShortcut);
}

function changeDirection() {
  selectDirection(selectedDirection());
  translateNow();
}

/** Swaps the languages. The text changes places with its translation only if that is up to date. */
function swap() {
  const reverse = reverseDirection();
  if (!reverse) return;
  const draft = draftBeforeSwap();
  const translation = currentTranslation();
  if (draft?.direction.target === reverse.target && [AUTO, reverse.source].includes(draft.direction.source)) {
    // Swapping back gives what was typed, and not the translation of its translation.
    restoreDraft(draft);
  } else if (translation.trim()) {
    swapIn(translation, reverse);
  } else {
    selectDirection(reverse);
    translateNow();
  }
}

function runShortcut(event) {
  if (event.isComposing) return;
  const key = event.key?.toLowerCase();
  const hasCommandKey = event.ctrlKey || event.metaKey;
  const isUndo = key === "z" && hasCommandKey && !event.shiftKey && event.target !== page.key;
  if (key === "enter" && hasCommandKey) {
    translateNow();
  } else if (key === "s" && event.altKey && !hasCommandKey) {
    swap();
  } else if (isUndo && draftBeforeSwap()) {
    restoreDraft(draftBeforeSwap());
  } else {
    return;
  }
  event.preventDefault();
}

// Whatever is typed or dropped is looked after even while the server does not answer.
restoreKey();
restoreEditor(() => isConnected && translateNow());
keepTrayInView();
listenForPointing();
listenForFiles();
listenForReview();
connect();
