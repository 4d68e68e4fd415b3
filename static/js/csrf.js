/** Return the CSRF token from the cookie, because signing in again in another tab replaces the page's token. */
export function csrfToken() {
  return document.cookie.match(/(?:^|; )csrftoken=([^;]*)/)?.[1] ?? "";
}

const atLoad = csrfToken();

/**
 * Replace a form's CSRF token only if it is out of date, because the server uses the token to detect a repeated
 * submission.
 */
export function refreshToken(form) {
  const token = form.elements.csrfmiddlewaretoken;
  if (token && csrfToken() !== atLoad) token.value = csrfToken();
}
