const byId = (id) => document.getElementById(id);
const canvas = byId("pad");
const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 20, lineCap: "round" });
let last = null;
let busy = false;
let stale = false;

function show(reading) {
  byId("seen").src = reading.seen;
  byId("answer").textContent = reading.answer;
  document.querySelectorAll(".bar").forEach((bar, k) => {
    const output = reading.outputs[k] ?? 0;
    bar.classList.toggle("best", output === Math.max(...reading.outputs));
    bar.querySelector("i").style.width = `${100 * Math.max(0, Math.min(1, output))}%`;
    bar.querySelector("output").textContent = output.toFixed(2);
  });
}

// One request at a time, and always one more after the latest stroke.
async function read() {
  stale = true;
  if (busy) return;
  busy = true;
  try {
    while (stale) {
      stale = false;
      const body = await new Promise((resolve) => canvas.toBlob(resolve));
      show(await (await fetch("read", { method: "POST", body })).json());
    }
  } catch {
    byId("status").textContent = "nunn draw has stopped";
  }
  busy = false;
}

function drawTo(event) {
  const scale = canvas.width / canvas.clientWidth;
  const point = [event.offsetX * scale, event.offsetY * scale];
  pen.beginPath();
  pen.moveTo(...(last ?? point));
  pen.lineTo(...point);
  pen.stroke();
  last = point;
  read();
}

canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  drawTo(event);
};
canvas.onpointermove = (event) => last && drawTo(event);
canvas.onpointerup = canvas.onpointercancel = () => (last = null);
byId("clear").onclick = () => {
  pen.clearRect(0, 0, canvas.width, canvas.height);
  read();
};
read();
