// The search reads a leading dash as "without this word", so "--replicates" would find nothing.
// It is asked for "flag replicates" instead, which are the words of that option's heading in the reference.
{
  const QUERY = 2;
  const post = Worker.prototype.postMessage;
  Worker.prototype.postMessage = function (message, ...rest) {
    if (message?.type === QUERY && typeof message.data === "string") {
      message = { ...message, data: message.data.replace(/(^|\s)--(?:esseen-)?(?=\w)/g, "$1flag ") };
    }
    return post.call(this, message, ...rest);
  };
}
