// The translation's pane: keeping it up to date with the text, and saying so when it is not.

import { clearAlignment, padLineBreaks, showAlignedWords } from "./alignment.js";
import { SLOW_MESSAGE, watchForDelay } from "./api.js";
import { showDoubts } from "./doubts.js";
import { createChoice, page } from "./elements.js";
import { describeKeyRefusal, focusKey, markKeyRefused } from "./key.js";
import * as languages from "./languages.js";
import { clearNotice, showNotice } from "./notice.js";
import { hasLetters, translateQuery } from "./translator.js";

const RETRY = { label: "Try again", action: translateNow };

let characterLimit;
// The last answer stays on the page until the next one comes, even if the text has changed or a request has failed.
let result = { query: {}, candidates: [], detected: null };
let typingTimer;
let pendingRequest;
let waiters = [];

/** Sets the most characters that the server takes in a request. */
export function setCharacterLimit(limit) {
  characterLimit = limit;
}

/** Translates the text after a pause in typing. Whatever was asked before is dropped. */
export function translateAfter(delayMs) {
  clearTimeout(typingTimer);
  pendingRequest?.abort();
  page.copied.textContent = "";
  if (!page.text.value.trim()) result = { query: currentQuery(), candidates: [], detected: null };
  if (isUpToDate()) {
    showResult();
    return;
  }
  clearAlignment();
  showProgress({ isBusy: true });
  typingTimer = setTimeout(requestTranslation, delayMs);
}

/** Translates the text without waiting for a pause. */
export function translateNow() {
  translateAfter(0);
}

/** Returns the translation of the text as it stands, or "" if that has not come. */
export function currentTranslation() {
  return isUpToDate() ? (result.candidates[0]?.text ?? "") : "";
}

/** Returns the text and its translation as `{ q, s, source, target }`, ready to be corrected. */
export function currentPair() {
  const { text, source, target } = result.query;
  return { q: text, s: currentTranslation(), source: result.detected ?? source, target };
}

/** Translates the text anew, since the server has learnt something. */
export function translateAgain() {
  result = { ...result, query: { ...result.query, text: null } };
  translateNow();
  page.copied.textContent = "The correction is saved.";
}

/** Resolves to the translation of the text once it has come, or to "" if there is none. */
export function awaitTranslation() {
  if (isUpToDate()) return Promise.resolve(currentTranslation());
  const { promise, resolve } = Promise.withResolvers();
  waiters.push(resolve);
  // A request that is under way is for the present text, and need not begin again.
  if (!pendingRequest || pendingRequest.signal.aborted) translateNow();
  return promise;
}

/** Returns the direction that a swap leads to, or null if the server does not offer it. */
export function reverseDirection() {
  const { source, target } = languages.selectedDirection();
  const reverse = { source: target, target: source === languages.AUTO ? result.detected : source };
  return languages.isOffered(reverse) ? reverse : null;
}

function currentQuery() {
  return { text: page.text.value, ...languages.selectedDirection() };
}

function isUpToDate() {
  return Object.entries(currentQuery()).every(([name, value]) => result.query[name] === value);
}

async function requestTranslation() {
  pendingRequest = new AbortController();
  const { signal } = pendingRequest;
  try {
    const translating = translateQuery(currentQuery(), characterLimit, signal);
    const answer = await watchForDelay(translating, () => showNotice(SLOW_MESSAGE, RETRY));
    if (signal.aborted) return;
    result = answer;
    markKeyRefused(false);
    showResult();
  } catch (error) {
    if (signal.aborted) return;
    showFailure(error);
  }
  pendingRequest = null;
}

function showResult() {
  showCandidates();
  languages.showDetectedLanguage(result.detected);
  showProgress({ isBusy: false });
  const { target } = result.query;
  if (result.isInTargetLanguage) {
    showNotice(`This text seems to be in ${languages.languageName(target)} already.`, offerOtherTarget(target));
  } else {
    clearNotice();
  }
}

function offerOtherTarget(textLanguage) {
  const { source } = result.query;
  const targets = languages.targetsOf(textLanguage);
  const target = targets.includes(source) ? source : targets[0];
  if (!target) return null;
  const action = () => {
    languages.selectDirection({ source: textLanguage, target });
    translateNow();
  };
  return { label: `Translate into ${languages.languageName(target)}`, action };
}

function showFailure(error) {
  showProgress({ isBusy: false });
  if (error.code === "api_key") {
    // The focus is not moved unasked, or the rest of what is being typed would go into the key's field.
    markKeyRefused(true);
    showNotice(describeKeyRefusal(), { label: "Enter the key", action: focusKey }, { isError: true });
  } else {
    showNotice(error.message, RETRY, { isError: true });
  }
}

function showCandidates() {
  const [shown, ...alternatives] = result.candidates;
  const { target } = result.query;
  const alignment = isUpToDate() ? shown?.alignment : null;
  showAlignedWords(padLineBreaks(page.text.value), shown?.paddedText ?? "", alignment ?? []);
  showDoubts(shown?.sentences ?? [], { source: result.detected ?? result.query.source, target });
  page.translation.lang = target;
  const choices = alternatives.map(({ text }, index) => createChoice(text, target, () => pickCandidate(index + 1)));
  page.alternatives.replaceChildren(...choices);
}

function pickCandidate(rank) {
  const { candidates } = result;
  result.candidates = candidates.with(0, candidates[rank]).with(rank, candidates[0]);
  page.copied.textContent = "";
  showCandidates();
  page.translation.focus();
}

function showProgress({ isBusy }) {
  const isStale = !isUpToDate();
  page.result.ariaBusy = String(isBusy);
  page.result.classList.toggle("stale", isStale);
  page.remark.textContent = isBusy ? "Translating…" : describeResult();
  page.copy.disabled = !isStale && !currentTranslation();
  page.edit.disabled = !currentTranslation();
  page.swap.disabled = !reverseDirection();
  if (isBusy) return;
  for (const resolve of waiters) resolve(currentTranslation());
  waiters = [];
}

function describeResult() {
  if (!isUpToDate()) return result.candidates.length ? "This is an earlier translation." : "";
  const { text } = result.query;
  const isUnchanged = hasLetters(text) && currentTranslation().trim() === text.trim();
  return isUnchanged ? "The text came back unchanged. Check the languages." : "";
}
