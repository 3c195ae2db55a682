// Word alignment: which words the server's links count, and lighting the linked words.
// A link is [source word, target word], counted from 0 among the words that stand between spaces and tabs.

import { createElement, page } from "./elements.js";

const SOURCE = 0;
const TARGET = 1;
const LINE_BREAK = String.raw`\n\v\f\r\x85\u2028\u2029`;
const LINE_BREAKS = new RegExp(`[${LINE_BREAK}]+`, "g");
const PADDING = new RegExp(` (?=[${LINE_BREAK}])`, "g");
const PADDED_WORD = new RegExp(`(?=[^ \t])([${LINE_BREAK}]*)([^ \t]*)`, "g");

const panes = [page.shadow, page.translation];
let links = [];
let keyboardPosition = -1;

/** Puts a space before each run of line breaks, without which the server counts the words around it as one. */
export function padLineBreaks(text) {
  return text.replace(LINE_BREAKS, " $&");
}

/** Undoes `padLineBreaks`, in a text or in its translation. */
export function unpadLineBreaks(text) {
  return text.replace(PADDING, "");
}

/** Shows a padded text and its padded translation word by word, so that pointing at a word lights its links. */
export function showAlignedWords(paddedSource, paddedTarget, alignment) {
  showWords(page.shadow, paddedSource);
  showWords(page.translation, paddedTarget);
  links = alignment;
  keyboardPosition = -1;
}

/** Drops the links, which no longer fit once the text has changed. */
export function clearAlignment() {
  links = [];
  lightWord(TARGET, -1);
}

/**
 * Projects the links of one translation onto another of the same text, for which the server gave none.
 * A word that both hold keeps its links, and a word that is new takes those of the words that it replaces.
 */
export function projectAlignment(alignment, alignedText, otherText) {
  const alignedWords = comparableWords(alignedText);
  const unmatched = new Set(alignedWords.keys());
  const matches = comparableWords(otherText).map((word) => {
    const match = [...unmatched].find((position) => alignedWords[position] === word);
    unmatched.delete(match);
    return match;
  });
  const isMatch = (match) => match !== undefined;
  return matches.flatMap((match, position) => {
    const matchBefore = matches.slice(0, position).findLast(isMatch) ?? -1;
    const matchAfter = matches.slice(position).find(isMatch) ?? alignedWords.length;
    const replaced = [...unmatched].filter((candidate) => matchBefore < candidate && candidate < matchAfter);
    const counterparts = isMatch(match) ? [match] : replaced;
    return alignment.filter((link) => counterparts.includes(link[TARGET])).map((link) => [link[SOURCE], position]);
  });
}

/** Lights linked words under the pointer on either side, and under the arrow keys in the translation. */
export function listenForPointing() {
  followPointer(page.text, SOURCE);
  followPointer(page.translation, TARGET);
  page.translation.addEventListener("keydown", (event) => {
    const forwards = page.translation.matches(":dir(rtl)") ? -1 : 1;
    const step = { ArrowRight: forwards, ArrowLeft: -forwards }[event.key];
    if (!step || event.altKey || event.shiftKey || event.metaKey) return;
    event.preventDefault();
    stepToWord(step);
  });
}

/** Splits a text into its words, without their case and punctuation. */
export function comparableWords(text) {
  const words = text.match(/[^ \t]+/g) ?? [];
  return words.map((word) => word.toLowerCase().replace(/[\p{P}\s]/gu, ""));
}

function showWords(pane, paddedText) {
  const fragment = document.createDocumentFragment();
  let previousEnd = 0;
  for (const match of paddedText.matchAll(PADDED_WORD)) {
    const [paddedWord, lineBreaks, word] = match;
    const gap = unpadLineBreaks(paddedText.slice(previousEnd, match.index) + lineBreaks);
    fragment.append(gap, createElement("span", { textContent: word }));
    previousEnd = match.index + paddedWord.length;
  }
  fragment.append(paddedText.slice(previousEnd));
  // With dir="auto", Chromium works out the direction anew for each child that is added, which takes quadratic time.
  pane.dir = "ltr";
  pane.replaceChildren(fragment);
  pane.dir = "auto";
}

function followPointer(surface, side) {
  const lightPointedWord = ({ clientX, clientY }) => {
    const word = document.elementsFromPoint(clientX, clientY).find((element) => element.parentNode === panes[side]);
    lightWord(side, [...panes[side].children].indexOf(word));
  };
  surface.addEventListener("pointermove", lightPointedWord);
  // A tap makes the other pane lose the focus, which puts the lights out, and only then comes its click.
  surface.addEventListener("click", lightPointedWord);
  surface.addEventListener("pointerleave", (event) => {
    if (event.pointerType === "mouse") lightWord(side, -1);
  });
  surface.addEventListener("blur", () => lightWord(side, -1));
}

function stepToWord(step) {
  const words = page.translation.children;
  let position = keyboardPosition + step;
  // The server counts a line break between spaces as a word, which has nothing to show.
  while (words[position]?.textContent === "") position += step;
  if (!words[position]) return;
  keyboardPosition = position;
  lightWord(TARGET, position);
  words[position].scrollIntoView({ block: "nearest" });
  const sourceWords = [...page.shadow.querySelectorAll(".lit")].map((word) => word.textContent);
  page.spokenLink.textContent = `${words[position].textContent}: ${sourceWords.join(" ") || "no link"}`;
}

function lightWord(side, position) {
  for (const word of document.querySelectorAll(".lit")) word.classList.remove("lit");
  for (const link of links.filter((candidate) => candidate[side] === position)) {
    page.shadow.children[link[SOURCE]]?.classList.add("lit");
    page.translation.children[link[TARGET]]?.classList.add("lit");
  }
}
