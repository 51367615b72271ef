// Runs in speedscope's own page. Once the trace is loaded, presses the key for Export, and posts the
// calls in the file that speedscope would have saved.
const post = result => fetch('/result', {method: 'POST', body: JSON.stringify(result)});
const pause = () => new Promise(resolve => setTimeout(resolve, 50));

function callsOf(profile, frames) {
  const calls = [], open = [];

  for (const {type, frame, at} of profile.events) {
    if (type === 'O') {
      calls.push([frames[frame].name, open.length, at]);
      open.push(calls.at(-1));
    } else {
      open.pop().push(at);
    }
  }
  return calls;
}

async function read() {
  let saved;

  while (document.title === 'speedscope')
    await pause();
  URL.createObjectURL = blob => {
    saved = blob;
    return '#';
  };
  HTMLAnchorElement.prototype.click = () => {};
  while (!saved) {
    window.dispatchEvent(new KeyboardEvent('keydown', {key: 's', ctrlKey: true}));
    await pause();
  }

  const file = JSON.parse(await saved.text());
  post(file.profiles.map(one => ({name: one.name, calls: callsOf(one, file.shared.frames)})));
}

window.alert = text => post({error: text});
window.addEventListener('error', event => post({error: event.message}));
read().catch(error => post({error: String(error.stack)}));
