const FINISHED = 1000;
const BAD_CURSOR = 4400;
const GONE = 4404;

// `path` is asked again for each connection, so that it can carry the latest cursor.
export function keepConnected(path, onMessage, failures = 0) {
  const banner = document.getElementById("offline");
  const socket = new WebSocket(location.origin.replace(/^http/, "ws") + path());
  socket.onmessage = (event) => {
    failures = 0;
    banner.hidden = true;
    onMessage(JSON.parse(event.data));
  };
  socket.onclose = async (event) => {
    if (event.code === FINISHED) return;
    if (event.code === BAD_CURSOR || event.code === GONE || (failures > 0 && (await signedOut()))) {
      location.reload();
      return;
    }
    banner.hidden = failures === 0;
    setTimeout(() => keepConnected(path, onMessage, failures + 1), Math.min(300 * 2 ** failures, 3000));
  };
}

// A refused handshake looks like a server that is down, so ask over HTTP.
async function signedOut() {
  try {
    return (await fetch("/api/v1/jobs/?limit=1")).status === 401;
  } catch {
    return false;
  }
}
