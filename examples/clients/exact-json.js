const TOKEN = /"(?:[^"\\]|\\.)*"|[-+.\w]+/g;
const quote = (token) => (/^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token)) ? `"${token}"` : token);

// Like JSON.parse, but an integer that it would round becomes a string.
export const parseExactly = (json) => JSON.parse(json.replace(TOKEN, quote));
