// Runs first in every artifact. The dashboard cannot look into another origin's frame, so it is told how much is cut off.
addEventListener("load", () => {
  const { documentElement: root, body } = document;
  const boards = [...document.querySelectorAll("canvas")].map((canvas) => canvas.getBoundingClientRect());
  const down = Math.max(root.scrollHeight, body?.scrollHeight ?? 0, ...boards.map(({ bottom }) => bottom)) - innerHeight;
  const across = Math.max(root.scrollWidth, body?.scrollWidth ?? 0, ...boards.map(({ right }) => right)) - innerWidth;
  if (parent !== window) parent.postMessage({ overflow: { down, across } }, "*");
});
