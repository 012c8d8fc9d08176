const byId = (id) => document.getElementById(id);
const canvas = byId("pad");
const pen = Object.assign(canvas.getContext("2d"), { lineWidth: 20, lineCap: "round" });
const BLANK = Object.assign(document.createElement("canvas"), { width: 1, height: 1 }).toDataURL();
let stroke = null; // the pointer that is drawing, and where it last was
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
    show({ seen: BLANK, answer: "", outputs: [] }); // or the last answer would pass for this one
    byId("status").textContent = "nunn draw has stopped";
  }
  busy = false;
}

function pointOf(event) {
  const scale = canvas.width / canvas.clientWidth;
  return [event.offsetX * scale, event.offsetY * scale];
}

function begin(event) {
  // Without this the browser may start to drag a selection, which cancels the stroke.
  event.preventDefault();
  if (stroke || event.button !== 0) return;
  stroke = { pointer: event.pointerId, point: pointOf(event) };
  canvas.setPointerCapture(event.pointerId);
  pen.beginPath();
  pen.arc(...stroke.point, pen.lineWidth / 2, 0, 2 * Math.PI);
  pen.fill();
  read();
}

function extend(event) {
  if (event.pointerId !== stroke?.pointer) return;
  pen.beginPath();
  pen.moveTo(...stroke.point);
  stroke.point = pointOf(event);
  pen.lineTo(...stroke.point);
  pen.stroke();
  read();
}

function end(event) {
  if (event.pointerId === stroke?.pointer) stroke = null;
}

canvas.onpointerdown = begin;
canvas.onpointermove = extend;
canvas.onpointerup = canvas.onpointercancel = end;
// Or a quick stroke starts a fling, and the browser takes the next tap for stopping it.
canvas.addEventListener("touchstart", (event) => event.preventDefault(), { passive: false });
document.ondragstart = (event) => event.preventDefault();
byId("clear").onclick = () => {
  stroke = null;
  pen.clearRect(0, 0, canvas.width, canvas.height);
  read();
};
read();
