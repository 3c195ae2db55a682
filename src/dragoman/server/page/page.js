// Users' text only ever reaches the page as text nodes.
const ids = "source target swap text shadow translation result alternatives message key choose file download copy";
const page = Object.fromEntries(ids.split(" ").map((id) => [id, document.getElementById(id)]));
const ALTERNATIVES = 3;
const LONGEST_WITH_ALTERNATIVES = 300;

let languages = [];
let detected = null;
let links = [];
let cursor = -1;
let timer;
let request;

async function call(route, options) {
  const response = await fetch(route, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The server cannot be reached.");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

const nameOf = (code) => languages.find((language) => language.code === code)?.name ?? code;
const targetsOf = (code) => languages.filter((own) => code === "auto" || own.code === code).flatMap((own) => own.targets);
const sourceLanguage = () => (page.source.value === "auto" ? detected : page.source.value);
const asked = () => ({ source: page.source.value, target: page.target.value, api_key: page.key.value });

function listTargets(wanted = page.target.value) {
  const codes = [...new Set(targetsOf(page.source.value))];
  page.target.replaceChildren(...codes.map((code) => new Option(nameOf(code), code, false, code === wanted)));
}

// The server's links count the words that stand between spaces and tabs.
function showWords(element, text) {
  const pieces = text.split(/([ \t]+)/).filter(Boolean);
  const nodes = pieces.map((piece) => (/^[ \t]/.test(piece) ? piece : Object.assign(document.createElement("span"), { textContent: piece })));
  element.replaceChildren();
  for (const node of nodes) element.append(node);
}

function light(side, word) {
  const panes = [page.shadow, page.translation];
  for (const lit of document.querySelectorAll(".lit")) lit.classList.remove("lit");
  for (const link of links.filter((link) => link[side] === word)) {
    link.forEach((place, pane) => panes[pane].children[place]?.classList.add("lit"));
  }
}

function show(text, alternatives = [], alignment = []) {
  [links, cursor] = [alignment, -1];
  showWords(page.translation, text);
  page.translation.lang = page.target.value;
  page.copy.disabled = !text;
  page.swap.disabled = !targetsOf(page.target.value).includes(sourceLanguage());
  page.alternatives.replaceChildren(
    ...alternatives.map((other) => {
      const button = Object.assign(document.createElement("button"), { textContent: other, dir: "auto", lang: page.target.value });
      button.onclick = () => {
        show(other, alternatives.map((own) => (own === other ? text : own)));
        page.translation.focus();
      };
      const item = document.createElement("li");
      item.append(button);
      return item;
    }),
  );
}

async function translate() {
  clearTimeout(timer);
  request?.abort();
  const [own, q] = [(request = new AbortController()), page.text.value];
  const alternatives = q.length <= LONGEST_WITH_ALTERNATIVES ? ALTERNATIVES : 0;
  const body = JSON.stringify({ ...asked(), q, alternatives, alignment: true });
  page.result.ariaBusy = "true";
  try {
    const options = { method: "POST", headers: { "Content-Type": "application/json" }, body, signal: own.signal };
    const answer = q.trim() ? await call("translate", options) : { translatedText: "" };
    detected = answer.detectedLanguage?.language ?? null;
    page.source.options[0].text = detected ? `${nameOf(detected)} (detected)` : "Detect the language";
    page.message.textContent = "";
    show(answer.translatedText, answer.alternatives, answer.alignment);
  } catch (error) {
    if (own.signal.aborted) return;
    page.message.textContent = error.message;
    show("");
  }
  page.result.ariaBusy = "false";
}

function swap() {
  if (page.swap.disabled) return;
  const source = sourceLanguage();
  page.source.value = page.target.value;
  listTargets(source);
  showWords(page.shadow, (page.text.value = page.translation.textContent));
  translate();
}

async function upload(file) {
  const body = new FormData();
  for (const [name, value] of Object.entries({ ...asked(), file })) body.append(name, value);
  [page.download.hidden, page.choose.disabled, page.message.textContent] = [true, true, ""];
  const label = page.choose.textContent;
  page.choose.textContent = "Translating…";
  try {
    const answer = await call("translate_file", { method: "POST", body });
    // Behind a proxy, the server does not know its own address.
    const name = answer.translatedFileUrl.split("/").pop();
    const offered = decodeURIComponent(name).replace(/^\w+\./, "");
    Object.assign(page.download, { href: `download_file/${name}`, textContent: `Download ${offered}`, hidden: false });
    page.download.focus();
  } catch (error) {
    page.message.textContent = error.message;
  }
  [page.choose.disabled, page.choose.textContent, page.file.value] = [false, label, ""];
}

function listen(settings) {
  page.text.oninput = () => {
    request?.abort();
    links = [];
    showWords(page.shadow, page.text.value);
    clearTimeout(timer);
    timer = setTimeout(translate, settings.frontendTimeout);
  };
  page.source.onchange = () => (listTargets(), translate());
  page.target.onchange = page.key.onchange = translate;
  page.swap.onclick = swap;
  page.choose.onclick = () => page.file.click();
  page.file.onchange = () => page.file.files.length && upload(page.file.files[0]);
  page.copy.onclick = () => {
    // Without HTTPS there is no clipboard, and the text is selected for the user to copy.
    if (navigator.clipboard) navigator.clipboard.writeText(page.translation.textContent);
    else getSelection().selectAllChildren(page.translation);
  };
  [page.shadow, page.translation].forEach((pane, side) => {
    const surface = side ? pane : page.text;
    surface.onpointermove = surface.onpointerdown = ({ clientX, clientY }) => {
      const word = document.elementsFromPoint(clientX, clientY).find((own) => own.parentNode === pane);
      light(side, [...pane.children].indexOf(word));
    };
    surface.onmouseleave = surface.onblur = () => light(side, -1);
  });
  page.translation.onkeydown = (event) => {
    const forwards = page.translation.matches(":dir(rtl)") ? -1 : 1;
    const step = { ArrowRight: forwards, ArrowLeft: -forwards }[event.key];
    if (!step) return;
    cursor = Math.min(Math.max(cursor + step, 0), page.translation.children.length - 1);
    light(1, cursor);
    event.preventDefault();
  };
  document.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) translate();
    else if (event.code === "KeyS" && event.altKey && event.key === "s") swap();
    else return;
    event.preventDefault();
  };
  document.ondragover = (event) => event.dataTransfer.types.includes("Files") && event.preventDefault();
  document.ondrop = (event) => {
    if (!event.dataTransfer.files.length) return;
    event.preventDefault();
    upload(event.dataTransfer.files[0]);
  };
}

try {
  const [settings, listed] = await Promise.all([call("frontend/settings"), call("languages")]);
  languages = listed;
  const sources = languages.filter((language) => language.targets.length);
  page.source.replaceChildren(new Option("Detect the language", "auto"), ...sources.map((own) => new Option(own.name, own.code)));
  page.source.selectedIndex = sources.length > 1 ? 0 : 1;
  listTargets(settings.language.target.code);
  page.file.accept = settings.supportedFilesFormat.join(",");
  document.getElementById("key-field").hidden = !settings.apiKeys;
  listen(settings);
  showWords(page.shadow, page.text.value);
  translate();
} catch (error) {
  page.message.textContent = error.message;
}
