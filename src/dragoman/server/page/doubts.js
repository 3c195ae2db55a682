// What the server knows of each sentence's quality: marking the doubtful ones, and showing the nearest stored pairs.
// A sentence is `{ source, translatedText, confidence, origin, match, warnings }`.

import { createElement, page } from "./elements.js";

export const DOUBTFUL_CONFIDENCE = 60;
const MOST_NOTES = 20;
const MOST_WORDS_COMPARED = 400;

/** Underlines the doubtful sentences of the translation that is on the page, and lists what is known of them. */
export function showDoubts(sentences, { source, target }) {
  markDoubtfulWords(sentences);
  const noteworthy = sentences.filter((sentence) => isDoubtful(sentence) || sentence.match || sentence.warnings.length);
  const notes = noteworthy.slice(0, MOST_NOTES).map((sentence) => {
    const note = createElement("li");
    const facts = [describeOrigin(sentence), ...sentence.warnings].join("; ");
    const quotation = createElement("p", { textContent: sentence.translatedText, dir: "auto", lang: target });
    if (sentences.length > 1) note.append(quotation);
    note.append(createElement("p", { textContent: facts }), ...describeMatch(sentence, source, target));
    return note;
  });
  page.doubts.replaceChildren(...notes);
}

function isDoubtful({ confidence }) {
  return confidence !== null && confidence < DOUBTFUL_CONFIDENCE;
}

function describeOrigin(sentence) {
  const { origin, confidence, match } = sentence;
  if (origin === "memory") return match?.similarity < 100 ? "Adapted from the memory" : "From the memory";
  const rating = `${isDoubtful(sentence) ? "Doubtful" : "Machine translation"}, confidence ${Math.round(confidence)}`;
  return match ? `${rating}; nearest stored pair ${match.similarity}%` : rating;
}

/** Returns the stored source with the words that differ marked, and its translation, if the server gave their words. */
function describeMatch({ source, match }, sourceLanguage, targetLanguage) {
  if (match?.source === undefined || match.similarity === 100) return [];
  const storedSource = createElement("p", { className: "match", dir: "auto", lang: sourceLanguage });
  for (const [tag, text] of compareWords(match.source, source)) {
    storedSource.append(tag ? createElement(tag, { textContent: text }) : text, " ");
  }
  return [storedSource, createElement("p", { textContent: match.target, dir: "auto", lang: targetLanguage })];
}

/** Returns the words of two texts in order, each with "del" if only the old has it, "ins" if only the new, or "". */
function compareWords(oldText, newText) {
  const [olds, news] = [oldText, newText].map((text) => text.match(/\S+/g) ?? []);
  if (Math.max(olds.length, news.length) > MOST_WORDS_COMPARED) return [["", oldText]];
  // common[i][j] is the length of the longest common subsequence of the words from i and from j.
  const common = Array.from({ length: olds.length + 1 }, () => new Uint16Array(news.length + 1));
  for (let i = olds.length - 1; i >= 0; i--) {
    for (let j = news.length - 1; j >= 0; j--) {
      common[i][j] = olds[i] === news[j] ? common[i + 1][j + 1] + 1 : Math.max(common[i + 1][j], common[i][j + 1]);
    }
  }
  const words = [];
  for (let i = 0, j = 0; i < olds.length || j < news.length; ) {
    if (olds[i] === news[j]) {
      words.push(["", olds[i++]]);
      j++;
    } else if (j === news.length || (i < olds.length && common[i + 1][j] >= common[i][j + 1])) {
      words.push(["del", olds[i++]]);
    } else {
      words.push(["ins", news[j++]]);
    }
  }
  return words;
}

function markDoubtfulWords(sentences) {
  const text = page.translation.textContent;
  const doubtful = [];
  let cursor = 0;
  for (const sentence of sentences) {
    const start = text.indexOf(sentence.translatedText, cursor);
    if (start < 0) continue;
    cursor = start + sentence.translatedText.length;
    if (isDoubtful(sentence)) doubtful.push([start, cursor]);
  }
  let offset = 0;
  let next = 0;
  for (const node of page.translation.childNodes) {
    const start = offset;
    offset += node.textContent.length;
    while (doubtful[next]?.[1] <= start) next++;
    if (doubtful[next]?.[0] < offset) node.classList?.add("doubtful");
  }
}
