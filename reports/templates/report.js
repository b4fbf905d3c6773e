"use strict";
// Search, and cards that are built only when opened. The page reads without any of this.
const MOST_OPENED = 200;
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const one = selector => document.querySelector(selector);

function build(card) {
  const source = card.matches(".claim") && card.querySelector("noscript");
  if (source) source.parentNode.innerHTML = source.textContent;
}

function open(details) {
  build(details);
  details.open = true;
}

// A claim is found by the words of its card and of the headings above it. One that needs attention has two entries:
// its card at the top of the page, and a link to that under its topic.
const ESCAPES = { "&lt;": "<", "&gt;": ">", "&amp;": "&", "&#39;": "'", "&#34;": '"' };
const cardOf = entry => (entry.hash ? document.getElementById(entry.hash.slice(1)).parentNode : entry);
// Case, accents and the kind of dash do not count, so "Berry-Esseen" finds berry_esseen.
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[\p{Pd}_\u2212]/gu, "-").toLowerCase();

// Each word must occur somewhere, but "theorem 2.2" is one word, which 2.21 does not match.
const WORD = /(theorem|lemma|proposition|corollary|remark|example|section|equation)\s+([a-z]?[\d.]*\d)(?!\S)|\S+/g;
function matchers(query) {
  return [...plain(query).matchAll(WORD)].map(([word, kind, number]) => {
    const numbered = kind && new RegExp(`${kind}\\s+${number.replaceAll(".", "\\.")}(?!\\.?\\d)`);
    return text => (numbered ? numbered.test(text) : text.includes(word));
  });
}

let texts;
function index() {
  texts = new Map();
  for (const topic of all(".topic")) {
    const above = [topic.closest(".suite").querySelector("b"), topic.querySelector(".what"), topic.querySelector(".prose")];
    const headings = above.map(part => part?.textContent).join(" ");
    for (const entry of all(".entry", topic)) {
      const card = cardOf(entry), markup = card.querySelector("noscript")?.textContent ?? card.lastElementChild.innerHTML;
      const inside = markup.replace(/<figure.*<\/figure>|<[^>]*>/gs, "").replace(/&#?\w+;/g, each => ESCAPES[each] ?? each);
      const text = `${headings} ${card.firstElementChild.textContent} ${inside}`;
      texts.set(entry, plain(text)).set(card, texts.get(entry));
    }
  }
}

let openedByFilter = [];
function filter() {
  const query = one("[type=search]").value.trim(), shown = one("[name=show]:checked").value;
  const words = matchers(query), groups = new Set();
  let count = 0;
  if (query && !texts) index();
  for (const entry of all(".entry")) {
    const found = (shown === "all" || entry.matches(`.${shown}`)) && (!query || words.every(matches => matches(texts.get(entry))));
    entry.classList.toggle("unfound", !found);
    count += found && !!entry.closest(".topic");
    for (let group = entry; found && (group = group.parentNode.closest(".group")); ) groups.add(group);
  }
  const isFiltered = Boolean(query) || shown !== "all";
  for (const group of all(".group")) group.classList.toggle("unfound", isFiltered && !groups.has(group));
  for (const group of openedByFilter) group.open = false;
  openedByFilter = isFiltered ? [...groups].filter(group => group.open === false).slice(0, MOST_OPENED) : [];
  for (const group of openedByFilter) group.open = true;
  document.body.classList.toggle("searched", Boolean(query));
  one("output").textContent = isFiltered ? `${count.toLocaleString("en")} ${count === 1 ? "claim" : "claims"}` : "";
  one("#sought").textContent = query && `${shown === "all" ? "" : "and "}match “${query}”`;
}

// What comes above the tools may come and go, and they must stay under the reader's hand.
function filterInPlace() {
  const top = one(".tools").getBoundingClientRect().top;
  filter();
  scrollBy(0, one(".tools").getBoundingClientRect().top - top);
}

function reveal(hash) {
  const target = document.getElementById(hash.slice(1));
  if (!target) return;
  if (target.closest(".unfound") || target.matches("#attention") && target.querySelector(".unfound")) {
    one("[type=search]").value = "";
    one("[value=all]").checked = true;
    filter();
  }
  for (let details = target.closest("details"); details; details = details.parentNode.closest("details")) open(details);
  (target.parentNode.closest(".claim, .theorem, .topic, .suite, .aside") ?? target).scrollIntoView();
}

// Toggles do not bubble, and come a moment after the click.
addEventListener("toggle", event => event.target.open && build(event.target), true);
addEventListener("click", event => {
  const link = event.target.closest('a[href^="#"]'), summary = event.target.closest("summary");
  // After the browser's own jump, which also happens when the address stays the same.
  if (link) setTimeout(reveal, 0, link.hash);
  else if (summary) build(summary.parentNode);
  if (event.target.matches("button[value=open]")) all("details:is(.group, .claim):not(.unfound)").forEach(open);
  if (event.target.matches("button[value=close]")) all("details:is(.group, .claim)").forEach(each => (each.open = false));
});
addEventListener("hashchange", () => reveal(location.hash));
addEventListener("input", filterInPlace);
addEventListener("DOMContentLoaded", () => {
  all(".claim[open]").forEach(build);
  reveal(location.hash);
});

let openedForPrint = [];
addEventListener("beforeprint", () => (openedForPrint = all("details:not([open], .unfound)")).forEach(open));
addEventListener("afterprint", () => openedForPrint.forEach(details => (details.open = false)));
