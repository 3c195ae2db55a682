// What survives a reload. Typed text and the key are private, so they are kept for this tab alone.

const PREFIX = "dragoman.";
const unsavedNames = new Set();

/** Returns the value that this tab saved under a name, or else `fallback`. */
export function load(name, fallback) {
  try {
    return JSON.parse(sessionStorage.getItem(PREFIX + name)) ?? fallback;
  } catch {
    return fallback;
  }
}

/** Saves a value for this tab. Storage may be full or switched off, which `isSaved` then tells. */
export function save(name, value) {
  try {
    sessionStorage.setItem(PREFIX + name, JSON.stringify(value));
    unsavedNames.delete(name);
  } catch {
    unsavedNames.add(name);
  }
}

/** Tells whether the latest value of a name would survive a reload. */
export function isSaved(name) {
  return !unsavedNames.has(name);
}
