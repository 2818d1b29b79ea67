const MAX_CELLS = 9e6;
// Words first, with each Chinese or Japanese character as one; sentences where that would be too slow.
const SPLITS = [/[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}_]+|\s+|[^]/gu, /[^.\n]+|[^]/gu];

/** Both texts as runs of [text, changed], by their longest common subsequence. */
function wordDiff(before, after) {
  for (const split of SPLITS) {
    const [a, b] = [before, after].map((text) => text.match(split) ?? []);
    const flags = changedTokens(a, b);
    if (flags) return [runs(a, flags[0]), runs(b, flags[1])];
  }
  return [[[before, true]], [[after, true]]];
}

function changedTokens(a, b) {
  let [start, endA, endB] = [0, a.length, b.length];
  while (start < endA && start < endB && a[start] === b[start]) start++;
  while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) endA--, endB--;
  const [rows, width] = [endA - start, endB - start + 1];
  if (rows * width > MAX_CELLS) return null;
  // Spaces match everywhere, so they earn nothing.
  const worth = a.slice(start, endA).map((token) => (token.trim() ? 1 : 0));
  const common = new Uint16Array((rows + 1) * width);
  for (let i = rows - 1; i >= 0; i--) {
    for (let j = width - 2; j >= 0; j--) {
      const at = i * width + j;
      const matched = a[start + i] === b[start + j] ? common[at + width + 1] + worth[i] : 0;
      common[at] = Math.max(matched, common[at + width], common[at + 1]);
    }
  }
  const flagsA = new Uint8Array(a.length).fill(1, start, endA);
  const flagsB = new Uint8Array(b.length).fill(1, start, endB);
  for (let i = 0, j = 0; i < rows && j < width - 1; ) {
    if (a[start + i] === b[start + j]) flagsA[start + i++] = flagsB[start + j++] = 0;
    else if (common[(i + 1) * width + j] >= common[i * width + j + 1]) i++;
    else j++;
  }
  return [flagsA, flagsB];
}

function runs(tokens, flags) {
  const joined = [];
  tokens.forEach((token, i) => {
    const changed = Boolean(flags[i] || (!token.trim() && flags[i - 1] && flags[i + 1]));
    if (joined.at(-1)?.[1] === changed) joined.at(-1)[0] += token;
    else joined.push([token, changed]);
  });
  return joined;
}
