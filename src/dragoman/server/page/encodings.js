// The choice of an encoding for a file that is not in UTF-8.

const SAMPLE_BYTES = 2 ** 16;
const CONTEXT_LENGTH = 30;

// Each name is known both to Python, which reads the file, and to the browser, which previews it.
const ENCODINGS = {
  "windows-1252": "Western European",
  "windows-1250": "Central European",
  "iso-8859-2": "Central European",
  "windows-1251": "Cyrillic",
  "koi8-r": "Cyrillic",
  "windows-1253": "Greek",
  "windows-1254": "Turkish",
  "windows-1255": "Hebrew",
  "windows-1256": "Arabic",
  "windows-1257": "Baltic",
  "windows-1258": "Vietnamese",
  "tis-620": "Thai",
  gb18030: "Simplified Chinese",
  big5: "Traditional Chinese",
  ms932: "Japanese, Shift JIS",
  "euc-jp": "Japanese",
  "euc-kr": "Korean",
  macintosh: "Mac Roman",
  "utf-16le": "Unicode",
  "utf-16be": "Unicode",
};

/** Reads the beginning of a file. This fails for a folder, and for a file that has changed since it was chosen. */
export async function readSample(file) {
  return new Uint8Array(await file.slice(0, SAMPLE_BYTES).arrayBuffer());
}

/** Fills a list with the encodings, and keeps `preview` showing how the sample reads in the selected one. */
export function offerEncodings(select, preview, sample) {
  const options = Object.entries(ENCODINGS).map(([name, script]) => new Option(`${script} (${name})`, name));
  select.replaceChildren(...options);
  if (sample[0] === 0xff && sample[1] === 0xfe) select.value = "utf-16le";
  if (sample[0] === 0xfe && sample[1] === 0xff) select.value = "utf-16be";
  select.onchange = () => {
    preview.textContent = excerpt(new TextDecoder(select.value).decode(sample));
  };
  select.onchange();
}

/** Cuts out the text around the first character outside ASCII, where a wrong encoding shows. */
function excerpt(text) {
  const start = Math.max(text.search(/\P{ASCII}/u) - CONTEXT_LENGTH, 0);
  return text.slice(start, start + 3 * CONTEXT_LENGTH);
}
