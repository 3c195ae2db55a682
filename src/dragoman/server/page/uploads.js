// Files: each gets a card in the tray, and they are translated one after another.

import { SLOW_MESSAGE, getFile, postForm, watchForDelay } from "./api.js";
import { createElement, offerDownload, page } from "./elements.js";
import { offerEncodings, readSample } from "./encodings.js";
import { apiKey, describeFailure, describeKeyRefusal, focusKey, markKeyRefused } from "./key.js";
import { languageName, selectedDirection } from "./languages.js";
import { isReviewable, openReview } from "./review.js";

const CONTROLS = ["encoding", "preview", "retry", "replace", "download", "review"];
// The server gives these statuses for a file that it finds fault with.
const FILE_FAULT_STATUSES = [400, 413, 415, 422];

const awaitingKey = new Set();
// One file at a time leaves the server's few places for documents to other users too.
let queue = Promise.resolve();

/** Takes files from the button and from dropping. */
export function listenForFiles() {
  page.choose.addEventListener("click", () => page.file.click());
  page.file.addEventListener("change", () => {
    addFiles(page.file.files);
    // Choosing the same file again would otherwise be no change.
    page.file.value = "";
  });
  document.addEventListener("dragover", (event) => {
    if (event.dataTransfer.types.includes("Files")) event.preventDefault();
  });
  document.addEventListener("drop", (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    addFiles(event.dataTransfer.files);
  });
}

/** Sends again the files that were refused for their key. */
export function resumeUploads() {
  for (const upload of [...awaitingKey]) upload.enqueue();
}

function addFiles(files) {
  const uploads = [...files].map((file) => new Upload(file));
  page.uploads.prepend(...uploads.map((upload) => upload.card));
  page.uploads.scrollTop = 0;
  for (const upload of uploads) upload.enqueue();
}

/** One file, from its choice to its download. */
class Upload {
  card = page.upload.content.firstElementChild.cloneNode(true);
  #file;
  #attempt = new AbortController();

  constructor(file) {
    this.#file = file;
    this.#part("name").textContent = file.name;
    this.#part("encoding").ariaLabel = `Encoding of ${file.name}`;
    this.#part("remove").ariaLabel = `Remove ${file.name}`;
    this.#part("remove").onclick = (event) => {
      // The second click of a double click lands on the card that has moved into this one's place.
      if (event.detail <= 1) this.#remove();
    };
    this.#part("retry").onclick = () => this.enqueue();
    this.#part("replace").onclick = () => {
      this.#remove();
      page.file.click();
    };
  }

  /** Queues the file for translation between the languages that are now selected. */
  enqueue() {
    this.#cancel();
    this.#attempt = new AbortController();
    const { signal } = this.#attempt;
    const direction = selectedDirection();
    this.#show("Waiting…");
    queue = queue.then(() => this.#run(direction, signal));
  }

  async #run(direction, signal) {
    if (signal.aborted) return;
    const sample = await readSample(this.#file).catch(() => null);
    if (!sample) {
      this.#showError("It cannot be read. It is a folder, or it has changed since it was chosen.", ["replace"]);
    } else if (!direction.target) {
      this.#showError("The server's languages have not loaded yet.", ["retry"]);
    } else {
      this.#show("Translating…");
      try {
        await watchForDelay(this.#translate(direction, signal), () => this.#show(SLOW_MESSAGE, ["retry"]));
      } catch (error) {
        if (!signal.aborted) this.#showFailure(error, sample);
      }
    }
  }

  async #translate(direction, signal) {
    const fields = { ...direction, api_key: apiKey(), file: this.#file };
    const encoding = this.#part("encoding").value;
    const answer = await postForm("translate_file", encoding ? { ...fields, encoding } : fields, signal);
    const omissions = answer.omissions ?? [];
    if (answer.translatedSegments === 0) {
      const message = omissions.length ? "Nothing was translated. Left out:" : "It holds nothing to translate.";
      const controls = [...(omissions.length ? ["retry"] : []), "replace", ...this.#offerReview(this.#file, direction)];
      this.#show(message, controls, omissions);
      return;
    }
    // The server deletes its copy after a while, but one that the page holds cannot expire.
    const translatedFile = await getFile(answer.translatedFileUrl, signal);
    offerDownload(this.#part("download"), translatedFile);
    const controls = ["download", ...this.#offerReview(translatedFile, direction)];
    const ending = omissions.length ? ", except for:" : ".";
    this.#show(`Translated into ${languageName(direction.target)}${ending}`, controls, omissions);
  }

  /** Lets a bilingual file be reviewed, and returns the controls for that. The card's download follows the review. */
  #offerReview(translatedFile, direction) {
    let file = translatedFile;
    const keep = (corrected) => {
      file = corrected;
      offerDownload(this.#part("download"), file);
      this.#part("download").hidden = false;
    };
    this.#part("review").ariaLabel = `Review ${file.name}`;
    this.#part("review").onclick = () =>
      openReview(file, direction, keep).catch((error) => {
        this.#part("state").textContent = `It cannot be reviewed. ${describeFailure(error)}`;
      });
    return isReviewable(file) ? ["review"] : [];
  }

  #showFailure(error, sample) {
    if (error.code === "api_key") {
      awaitingKey.add(this);
      markKeyRefused(true);
      this.#showError(describeKeyRefusal(), ["retry"]);
      if (document.activeElement !== page.text) focusKey();
    } else if (error.code === "encoding") {
      if (!this.#part("encoding").value) offerEncodings(this.#part("encoding"), this.#part("preview"), sample);
      const message = "Its encoding is not known. Pick the one in which this reads right:";
      this.#showError(message, ["encoding", "preview", "retry"]);
    } else if (FILE_FAULT_STATUSES.includes(error.status)) {
      // Another try may help with other languages, as with a catalogue that declares its own.
      this.#showError(error.message, ["retry", "replace"]);
    } else {
      this.#showError(error.message, ["retry"]);
    }
  }

  #showError(message, controls) {
    this.#show(message, controls);
    this.card.classList.add("error");
    // Among many files, the one that failed may lie below what the list shows.
    const overflow = this.card.getBoundingClientRect().bottom - page.uploads.getBoundingClientRect().bottom;
    if (this.card.isConnected && overflow > 0) page.uploads.scrollTop += overflow;
  }

  #show(message, controls = [], omissions = []) {
    const hadFocus = this.card.contains(document.activeElement);
    this.card.classList.remove("error");
    this.#part("state").textContent = message;
    this.#part("name").hidden = message.startsWith(this.#file.name);
    this.#part("omissions").replaceChildren(...omissions.map((textContent) => createElement("li", { textContent })));
    for (const name of CONTROLS) this.#part(name).hidden = !controls.includes(name);
    // The focus would fall back to the top of the page with a control that is hidden.
    if (hadFocus && !this.card.querySelector(":focus:not([hidden])")) this.#part("state").focus();
  }

  #cancel() {
    this.#attempt.abort();
    awaitingKey.delete(this);
  }

  #remove() {
    this.#cancel();
    URL.revokeObjectURL(this.#part("download").href);
    this.card.remove();
    page.choose.focus({ preventScroll: true });
  }

  #part(name) {
    return this.card.querySelector(`.${name}`);
  }
}
