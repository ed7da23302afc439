// Stands between the search box and Pagefind, which wants every word of a question, and which
// shortens an unknown word until something matches.
import { createInstance as createIndex } from "../pagefind/pagefind.js";

const FILLERS = new Set(
  "a an and are can do does for from how i in is it my of on should the to was what with".split(" "),
);
const SHARED_LETTERS = 5;

const letters = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]/gu, "");

function keywords(query) {
  const words = query.replace(/['’]s\b/g, "").split(/\s+/).filter(letters);
  const telling = words.filter((word) => !FILLERS.has(letters(word)));
  return telling.length ? telling : words;
}

// Whether the book has this word, or one that starts as it does.
async function isKnown(index, word) {
  if ((await index.search(`"${word}"`)).results.length) return true;
  const [best] = (await index.search(word)).results;
  if (!best) return false;
  const { content, locations } = await best.data();
  const text = content.split(/\s+/);
  return locations.some((at) => letters(text[at] ?? "").includes(letters(word).slice(0, SHARED_LETTERS)));
}

// The pages with any of the words. A page scores the sum of its words' scores, times how many it has.
async function ranked(index, words, settings) {
  const pages = new Map();
  for (const word of words) {
    for (const result of (await index.search(word, settings)).results) {
      const { sum, count } = pages.get(result.id) ?? { sum: 0, count: 0 };
      pages.set(result.id, { result, sum: sum + result.score, count: count + 1 });
    }
  }
  // Where a page has them all, its preview should show them together.
  const whole = await index.search(words.join(" "), settings);
  for (const result of whole.results) if (pages.has(result.id)) pages.get(result.id).result = result;
  const best = [...pages.values()].sort((a, b) => b.sum * b.count - a.sum * a.count);
  return { ...whole, results: best.map((page) => page.result) };
}

export function createInstance(options) {
  const index = createIndex({
    ...options,
    basePath: new URL("../pagefind/", import.meta.url).pathname,
    baseUrl: new URL("..", import.meta.url).pathname,
    ranking: { pageLength: 0.3, metaWeights: { title: 5, name: 5, description: 3 } },
  });
  async function search(query, settings) {
    if (query.trim().startsWith('"')) return index.search(query, settings);
    const words = keywords(query);
    const marks = await Promise.all(words.map((word) => isKnown(index, word)));
    const known = words.filter((_, place) => marks[place]);
    return 2 * known.length > words.length ? ranked(index, known, settings) : { results: [] };
  }
  return { search, filters: () => index.filters() };
}
