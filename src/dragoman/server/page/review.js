// Reviewing a PO or XLIFF file segment by segment, the worst first. The page holds the file, and the server edits it.

import { postForm } from "./api.js";
import { serverLearns, suggest } from "./correction.js";
import { DOUBTFUL_CONFIDENCE } from "./doubts.js";
import { offerDownload, page, submitOnCommandEnter } from "./elements.js";
import { apiKey, describeFailure } from "./key.js";

const SEGMENTS_AT_ONCE = 50;
const BILINGUAL_NAME = /\.(po|xlf|xliff|sdlxliff|mqxliff)$/i;

let review = null;

/** Tells whether a file holds both languages, and so can be reviewed. */
export function isReviewable(file) {
  return BILINGUAL_NAME.test(file.name);
}

/** Connects the controls that every review shares. */
export function listenForReview() {
  page.moreSegments.addEventListener("click", () => review.showMore()?.focus());
  page.reviewDownload.addEventListener("click", () => {
    review.isDownloaded = true;
  });
  page.reviewClose.addEventListener("click", () => {
    if (!mayLeaveReview()) return;
    review = null;
    page.review.hidden = true;
    page.choose.focus();
  });
  window.addEventListener("beforeunload", (event) => {
    if (review?.holdsWork()) event.preventDefault();
  });
}

/** Opens a file for review. `onChange` is given the file anew after each correction. */
export async function openReview(file, direction, onChange) {
  if (!mayLeaveReview()) return;
  const { segments } = await postForm("review", { ...direction, api_key: apiKey(), file });
  review = new Review(file, direction, segments, onChange);
}

function mayLeaveReview() {
  return !review?.hasUnsavedText() || confirm("Some segments have changes that are not saved. Discard those?");
}

class Review {
  isDownloaded = true;
  #file;
  #direction;
  #segments;
  #onChange;
  // Each correction is made in the file that the one before has left.
  #queue = Promise.resolve();

  constructor(file, direction, segments, onChange) {
    this.#file = file;
    this.#direction = direction;
    this.#segments = segments;
    this.#onChange = onChange;
    page.reviewTitle.textContent = file.name;
    page.segments.replaceChildren();
    page.review.hidden = false;
    this.#showProgress();
    (this.showMore() ?? page.reviewTitle).focus();
  }

  /** Adds the next segments to the page, and returns the field of the first of them. */
  showMore() {
    const shown = page.segments.children.length;
    const items = this.#segments.slice(shown, shown + SEGMENTS_AT_ONCE).map((segment) => this.#createItem(segment));
    page.segments.append(...items);
    page.moreSegments.hidden = page.segments.children.length === this.#segments.length;
    return items[0]?.querySelector("textarea");
  }

  hasUnsavedText() {
    return page.segments.querySelector("[data-edited]") !== null;
  }

  holdsWork() {
    return !this.isDownloaded || this.hasUnsavedText();
  }

  #createItem(segment) {
    const item = page.segment.content.firstElementChild.cloneNode(true);
    const form = item.querySelector("form");
    const field = item.querySelector("textarea");
    item.querySelector(".source").textContent = segment.source;
    Object.assign(field, { value: segment.target, lang: this.#direction.target });
    field.ariaLabel = `Translation of line ${segment.line}`;
    field.addEventListener("input", () => {
      field.dataset.edited = "";
      showState(form, "");
    });
    showFacts(form, segment);
    submitOnCommandEnter(form);
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      const text = field.value;
      showState(form, "Saving…");
      this.#queue = this.#queue.then(() => this.#save(segment, text, form));
      (item.nextElementSibling?.querySelector("textarea") ?? this.showMore() ?? page.reviewDownload).focus();
    });
    return item;
  }

  async #save(segment, text, form) {
    const field = form.querySelector("textarea");
    const fields = { ...this.#direction, api_key: apiKey(), file: this.#file, index: segment.index };
    try {
      const answer = await postForm("review", { ...fields, s: text.toWellFormed() });
      const content = Uint8Array.from(atob(answer.file), (character) => character.charCodeAt(0));
      this.#file = new File([content], this.#file.name, { type: "application/octet-stream" });
      Object.assign(segment, answer.segments[0]);
    } catch (error) {
      showState(form, `Not saved. ${describeFailure(error)}`, { isError: true });
      return;
    }
    if (field.value === text) delete field.dataset.edited;
    this.isDownloaded = false;
    this.#onChange(this.#file);
    if (review === this) this.#showProgress();
    showFacts(form, segment);
    try {
      if (serverLearns()) await suggest({ ...this.#direction, q: segment.source, s: text, context: segment.context });
      showState(form, serverLearns() ? "Saved and learnt." : "Saved.");
    } catch (error) {
      showState(form, `Saved in the file, but not learnt. ${describeFailure(error)}`, { isError: true });
    }
  }

  #showProgress() {
    const finished = this.#segments.filter((segment) => segment.finished).length;
    page.reviewProgress.textContent = `${finished} of ${this.#segments.length} segments are finished.`;
    offerDownload(page.reviewDownload, this.#file);
  }
}

function showFacts(form, { line, finished, confidence, note, faults }) {
  const state = note || (finished ? "finished" : "needs review");
  form.querySelector(".facts").textContent = [`Line ${line}`, state, ...faults].join("; ");
  form.classList.toggle("doubt", faults.length > 0 || (confidence ?? 100) < DOUBTFUL_CONFIDENCE);
}

function showState(form, message, { isError = false } = {}) {
  form.querySelector(".state").textContent = message;
  form.classList.toggle("error", isError);
}
