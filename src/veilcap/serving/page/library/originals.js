// The original file, to download or to play. The browser streams it, so it is never a blob.

import { json, request } from "../common/api.js";

/** {url, is_secret}. The address opens that one file for some minutes, without the token. */
export const linkTo = ({ id }, signal) => json(request(`v1/library/${id}/link`, { method: "POST", signal }));

export async function download(entry, signal) {
  const { url } = await linkTo(entry, signal);
  Object.assign(document.createElement("a"), { href: url, download: entry.original_name }).click();
}
