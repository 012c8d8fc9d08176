// The server draws each frame and escapes its text. A message has only the parts that changed.
const line = document.getElementById("status");
const main = document.querySelector("main");
const stream = new EventSource("frames");

function swapCards(html) {
  const offsets = [...main.children].map((card) => card.scrollLeft);
  main.innerHTML = html;
  [...main.children].forEach((card, k) => (card.scrollLeft = offsets[k] ?? 0));
}

stream.onmessage = (message) => {
  const changes = JSON.parse(message.data);
  if ("html" in changes) swapCards(changes.html);
  if ("status" in changes) line.textContent = changes.status;
  if (changes.has_ended) stream.close();
};
stream.onerror = () => {
  stream.close();
  line.textContent = `connection lost · ${line.textContent}`;
};
