/** From the cookie, since signing in again in another tab replaces the token that the page came with. */
export function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

const atLoad = csrfToken();

/** A form keeps its own token while that is good, since the server tells a repeated form by it. */
export function refreshToken(form) {
  const token = form.elements.csrfmiddlewaretoken;
  if (token && csrfToken() !== atLoad) token.value = csrfToken();
}
