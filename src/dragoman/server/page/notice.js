// The message about the typed text, and the tray that keeps it and the files on the screen.

import { page } from "./elements.js";

/** Shows a message, with a button for the remedy `{ label, action }` if there is one. */
export function showNotice(message, remedy, { isError = false } = {}) {
  // Writing the same message again would make a screen reader repeat it at every keystroke.
  if (page.message.textContent !== message) page.message.textContent = message;
  if (!remedy && document.activeElement === page.remedy) page.translation.focus({ preventScroll: true });
  page.notice.classList.toggle("error", isError);
  page.remedy.hidden = !remedy;
  page.remedy.textContent = remedy?.label ?? "";
  page.remedy.onclick = () => remedy.action();
}

/** Takes the message away. */
export function clearNotice() {
  showNotice("", null);
}

/** Keeps the tray above an on-screen keyboard, and tells the style sheet how much of the page the tray covers. */
export function keepTrayInView() {
  const setLength = (name, pixels) => document.documentElement.style.setProperty(name, `${pixels}px`);
  new ResizeObserver(() => setLength("--tray-height", page.tray.offsetHeight)).observe(page.tray);
  // Safari lays its keyboard over the page, where other browsers make the page shorter.
  const followKeyboard = () => {
    const visibleBottom = visualViewport.offsetTop + visualViewport.height;
    setLength("--keyboard-height", Math.max(document.documentElement.clientHeight - visibleBottom, 0));
  };
  visualViewport.addEventListener("resize", followKeyboard);
  visualViewport.addEventListener("scroll", followKeyboard);
}
