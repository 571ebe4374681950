// Calls to the HTTP API as the signed-in user.

export class Refusal extends Error {
  constructor(status, answer) {
    const fields = answer && !answer.detail ? answer : {};
    const messages = answer?.detail ? [answer.detail] : Object.values(fields).flatMap(messagesIn);
    super(messages.join(" ") || `The server answered ${status}.`);
    Object.assign(this, { status, fields });
  }
}

export const messagesIn = (value) => (typeof value === "string" ? [value] : Object.values(value).flatMap(messagesIn));

// A Blob is sent as it is, anything else as JSON. Without an answer, fetch's TypeError is passed on.
export async function call(method, url, body) {
  const raw = body instanceof Blob;
  const headers = {
    "X-CSRFToken": document.querySelector("[data-csrf]").dataset.csrf,
    "Content-Type": raw ? "application/octet-stream" : "application/json",
  };
  const response = await fetch(url, { method, headers, body: raw ? body : JSON.stringify(body) });
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Refusal(response.status, answer);
  return answer;
}

export function apiUrl(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== null && value !== "");
  return `/api/v1/${path}?${new URLSearchParams(given)}`;
}

// For what a live page shows: it waits for a server that is away. Null if the server refuses.
export async function read(path, query) {
  for (;;) {
    try {
      return await call("GET", apiUrl(path, query));
    } catch (error) {
      if (error instanceof Refusal && error.status < 500) return null;
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }
}
