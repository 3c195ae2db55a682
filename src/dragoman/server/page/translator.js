// Asking the server for the translation of a query, which is `{ text, source, target }`.

import { comparableWords, padLineBreaks, projectAlignment, unpadLineBreaks } from "./alignment.js";
import { postJson } from "./api.js";
import { apiKey } from "./key.js";

const ALTERNATIVES = 3;
const LONGEST_WITH_ALTERNATIVES = 300;
const DETECTION_SAMPLE_LENGTH = 2000;

/**
 * Translates a query into `{ query, candidates, detected, isInTargetLanguage }`.
 * The candidates stand best first, each as `{ text, paddedText, alignment, sentences }`.
 */
export async function translateQuery(query, characterLimit, signal) {
  const { source, target } = query;
  const text = query.text.toWellFormed();
  const paddedText = padLineBreaks(text);
  // Links are given up where their padding would take a text over the limit.
  const isAligned = paddedText.length <= characterLimit;
  const fields = {
    q: isAligned ? paddedText : text,
    source,
    target,
    alternatives: text.length <= LONGEST_WITH_ALTERNATIVES ? ALTERNATIVES : 0,
    alignment: isAligned,
    sentences: true,
    api_key: apiKey(),
  };
  const answer = await postJson("translate", fields, signal);
  const detected = answer.detectedLanguage?.language ?? null;
  if (detected === target && hasLetters(text)) return { query, candidates: [], detected, isInTargetLanguage: true };

  const best = isAligned ? answer.translatedText : padLineBreaks(answer.translatedText);
  const alignment = answer.alignment ?? [];
  const alternatives = (answer.alternatives ?? []).map((alternative, rank) => {
    const links = answer.alternativeAlignments?.[rank] ?? projectAlignment(alignment, best, alternative);
    return createCandidate(alternative, links);
  });
  // A model mostly copies a text that is in its target language, whatever the source was said to be.
  const isInTargetLanguage = isMostlyCopied(paddedText, best) && (await detectLanguage(text, signal)) === target;
  const candidates = [createCandidate(best, alignment, answer.sentences), ...alternatives];
  return { query, candidates, detected, isInTargetLanguage };
}

/** Tells whether a text holds anything to translate, as numbers and symbols are rightly copied. */
export function hasLetters(text) {
  return /\p{L}/u.test(text);
}

function createCandidate(paddedText, alignment, sentences = []) {
  return { text: unpadLineBreaks(paddedText), paddedText, alignment, sentences };
}

function isMostlyCopied(text, translation) {
  const words = comparableWords(text).filter(hasLetters);
  const translatedWords = new Set(comparableWords(translation));
  const copiedCount = words.filter((word) => translatedWords.has(word)).length;
  // One copied word says little, since it may be a name or still half typed.
  return copiedCount > Math.max(words.length / 2, 1);
}

async function detectLanguage(text, signal) {
  const sample = text.slice(0, DETECTION_SAMPLE_LENGTH).toWellFormed();
  // The translation is still worth showing if this fails.
  const ranking = await postJson("detect", { q: sample, api_key: apiKey() }, signal).catch(() => []);
  return ranking[0]?.language;
}
