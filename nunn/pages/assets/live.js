// The server draws each frame and escapes its text. This only swaps them in.
const line = document.getElementById("status");
let shown = -1;

async function refresh() {
  try {
    const frame = await (await fetch("frame")).json();
    if (frame.number !== shown) {
      shown = frame.number;
      document.querySelector("main").innerHTML = frame.html;
    }
    line.textContent = frame.status;
    if (!frame.finished) setTimeout(refresh, 200);
  } catch {
    line.textContent += " · the run has ended";
  }
}

refresh();
