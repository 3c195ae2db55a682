// The two lists of languages. A direction is `{ source, target }`, whose source may be "auto".

import { page } from "./elements.js";
import * as session from "./session.js";

export const AUTO = "auto";
const DETECT_LABEL = "Detect the language";

let languages = [];

/** Fills the lists from the server's languages, and selects the direction that this tab had, or else a default. */
export function listLanguages(serverLanguages, defaultTarget) {
  languages = serverLanguages;
  const sources = languages.filter((language) => language.targets.length);
  const options = sources.map((language) => new Option(language.name, language.code));
  page.source.replaceChildren(new Option(DETECT_LABEL, AUTO), ...options);
  const saved = session.load("direction", {});
  const defaultDirection = { source: sources.length > 1 ? AUTO : sources[0].code, target: defaultTarget };
  selectDirection(isOffered(saved) ? saved : defaultDirection);
}

/** Returns the direction that the lists show. */
export function selectedDirection() {
  return { source: page.source.value, target: page.target.value };
}

/** Selects a direction. If its source cannot be translated into its target, the first target that can is taken. */
export function selectDirection({ source, target }) {
  page.source.value = source;
  const options = targetsOf(source).map((code) => new Option(languageName(code), code, false, code === target));
  page.target.replaceChildren(...options);
  session.save("direction", selectedDirection());
}

/** Tells whether the server translates in a direction. */
export function isOffered({ source, target }) {
  return targetsOf(source).includes(target);
}

/** Lists the codes of the languages that a source can be translated into. */
export function targetsOf(source) {
  const sources = languages.filter((language) => source === AUTO || language.code === source);
  return [...new Set(sources.flatMap((language) => language.targets))];
}

/** Returns the English name of a language. */
export function languageName(code) {
  return languages.find((language) => language.code === code)?.name ?? code;
}

/** Names the detected language in the list of sources, or none if `code` is null. */
export function showDetectedLanguage(code) {
  page.source.options[0].text = code ? `${languageName(code)} (detected)` : DETECT_LABEL;
}
